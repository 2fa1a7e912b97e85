from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor
PROTOCOL_CURRENT: Protocol
PROTOCOL_UNSPECIFIED: Protocol
SPLIT_TEST: Split
SPLIT_TRAIN: Split
SPLIT_UNLABELLED: Split
SPLIT_VALIDATION: Split

class Array(_message.Message):
    __slots__ = ["dtype", "encoding", "name", "offset", "shape"]
    DTYPE_FIELD_NUMBER: _ClassVar[int]
    ENCODING_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    dtype: str
    encoding: Encoding
    name: str
    offset: int
    shape: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, name: _Optional[str] = ..., dtype: _Optional[str] = ..., shape: _Optional[_Iterable[int]] = ..., offset: _Optional[int] = ..., encoding: _Optional[_Union[Encoding, _Mapping]] = ...) -> None: ...

class Client(_message.Message):
    __slots__ = ["host", "process", "rank"]
    HOST_FIELD_NUMBER: _ClassVar[int]
    PROCESS_FIELD_NUMBER: _ClassVar[int]
    RANK_FIELD_NUMBER: _ClassVar[int]
    host: str
    process: int
    rank: int
    def __init__(self, host: _Optional[str] = ..., process: _Optional[int] = ..., rank: _Optional[int] = ...) -> None: ...

class DataSummary(_message.Message):
    __slots__ = ["cache_bytes", "channels", "datasets", "dimensions", "fingerprint", "median_extents", "memory_bytes", "objects", "preparation_json", "test_images", "train_images", "unlabelled_images", "validation_images"]
    CACHE_BYTES_FIELD_NUMBER: _ClassVar[int]
    CHANNELS_FIELD_NUMBER: _ClassVar[int]
    DATASETS_FIELD_NUMBER: _ClassVar[int]
    DIMENSIONS_FIELD_NUMBER: _ClassVar[int]
    FINGERPRINT_FIELD_NUMBER: _ClassVar[int]
    MEDIAN_EXTENTS_FIELD_NUMBER: _ClassVar[int]
    MEMORY_BYTES_FIELD_NUMBER: _ClassVar[int]
    OBJECTS_FIELD_NUMBER: _ClassVar[int]
    PREPARATION_JSON_FIELD_NUMBER: _ClassVar[int]
    TEST_IMAGES_FIELD_NUMBER: _ClassVar[int]
    TRAIN_IMAGES_FIELD_NUMBER: _ClassVar[int]
    UNLABELLED_IMAGES_FIELD_NUMBER: _ClassVar[int]
    VALIDATION_IMAGES_FIELD_NUMBER: _ClassVar[int]
    cache_bytes: int
    channels: int
    datasets: _containers.RepeatedScalarFieldContainer[str]
    dimensions: int
    fingerprint: str
    median_extents: _containers.RepeatedScalarFieldContainer[float]
    memory_bytes: int
    objects: int
    preparation_json: str
    test_images: int
    train_images: int
    unlabelled_images: int
    validation_images: int
    def __init__(self, dimensions: _Optional[int] = ..., channels: _Optional[int] = ..., train_images: _Optional[int] = ..., validation_images: _Optional[int] = ..., objects: _Optional[int] = ..., memory_bytes: _Optional[int] = ..., cache_bytes: _Optional[int] = ..., median_extents: _Optional[_Iterable[float]] = ..., preparation_json: _Optional[str] = ..., fingerprint: _Optional[str] = ..., test_images: _Optional[int] = ..., unlabelled_images: _Optional[int] = ..., datasets: _Optional[_Iterable[str]] = ...) -> None: ...

class Encoding(_message.Message):
    __slots__ = ["channels", "codes", "first_code", "ignored_spans", "ignored_value", "lengths", "spans", "table", "table_channels", "values", "zero_clears"]
    CHANNELS_FIELD_NUMBER: _ClassVar[int]
    CODES_FIELD_NUMBER: _ClassVar[int]
    FIRST_CODE_FIELD_NUMBER: _ClassVar[int]
    IGNORED_SPANS_FIELD_NUMBER: _ClassVar[int]
    IGNORED_VALUE_FIELD_NUMBER: _ClassVar[int]
    LENGTHS_FIELD_NUMBER: _ClassVar[int]
    SPANS_FIELD_NUMBER: _ClassVar[int]
    TABLE_CHANNELS_FIELD_NUMBER: _ClassVar[int]
    TABLE_FIELD_NUMBER: _ClassVar[int]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    ZERO_CLEARS_FIELD_NUMBER: _ClassVar[int]
    channels: int
    codes: int
    first_code: int
    ignored_spans: int
    ignored_value: bytes
    lengths: int
    spans: int
    table: bytes
    table_channels: int
    values: int
    zero_clears: bool
    def __init__(self, channels: _Optional[int] = ..., values: _Optional[int] = ..., spans: _Optional[int] = ..., ignored_spans: _Optional[int] = ..., ignored_value: _Optional[bytes] = ..., lengths: _Optional[int] = ..., codes: _Optional[int] = ..., table: _Optional[bytes] = ..., table_channels: _Optional[int] = ..., first_code: _Optional[int] = ..., zero_clears: bool = ...) -> None: ...

class Failure(_message.Message):
    __slots__ = ["kind", "message"]
    class Kind(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = []
    KIND_CONFIG: Failure.Kind
    KIND_DATA: Failure.Kind
    KIND_DEVICE: Failure.Kind
    KIND_FIELD_NUMBER: _ClassVar[int]
    KIND_OTHER: Failure.Kind
    KIND_UNAVAILABLE: Failure.Kind
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    kind: Failure.Kind
    message: str
    def __init__(self, kind: _Optional[_Union[Failure.Kind, str]] = ..., message: _Optional[str] = ...) -> None: ...

class Fetch(_message.Message):
    __slots__ = ["items"]
    class Item(_message.Message):
        __slots__ = ["index", "labels", "packed", "slot", "targets_unchanged"]
        INDEX_FIELD_NUMBER: _ClassVar[int]
        LABELS_FIELD_NUMBER: _ClassVar[int]
        PACKED_FIELD_NUMBER: _ClassVar[int]
        SLOT_FIELD_NUMBER: _ClassVar[int]
        TARGETS_UNCHANGED_FIELD_NUMBER: _ClassVar[int]
        index: int
        labels: _containers.RepeatedCompositeFieldContainer[Labels]
        packed: bool
        slot: int
        targets_unchanged: bool
        def __init__(self, index: _Optional[int] = ..., slot: _Optional[int] = ..., labels: _Optional[_Iterable[_Union[Labels, _Mapping]]] = ..., targets_unchanged: bool = ..., packed: bool = ...) -> None: ...
    ITEMS_FIELD_NUMBER: _ClassVar[int]
    items: _containers.RepeatedCompositeFieldContainer[Fetch.Item]
    def __init__(self, items: _Optional[_Iterable[_Union[Fetch.Item, _Mapping]]] = ...) -> None: ...

class Filled(_message.Message):
    __slots__ = ["batches"]
    class Batch(_message.Message):
        __slots__ = ["index", "slot", "sources"]
        INDEX_FIELD_NUMBER: _ClassVar[int]
        SLOT_FIELD_NUMBER: _ClassVar[int]
        SOURCES_FIELD_NUMBER: _ClassVar[int]
        index: int
        slot: int
        sources: _containers.RepeatedCompositeFieldContainer[Source]
        def __init__(self, index: _Optional[int] = ..., slot: _Optional[int] = ..., sources: _Optional[_Iterable[_Union[Source, _Mapping]]] = ...) -> None: ...
    BATCHES_FIELD_NUMBER: _ClassVar[int]
    batches: _containers.RepeatedCompositeFieldContainer[Filled.Batch]
    def __init__(self, batches: _Optional[_Iterable[_Union[Filled.Batch, _Mapping]]] = ...) -> None: ...

class GetImageRequest(_message.Message):
    __slots__ = ["index", "split", "with_classes"]
    INDEX_FIELD_NUMBER: _ClassVar[int]
    SPLIT_FIELD_NUMBER: _ClassVar[int]
    WITH_CLASSES_FIELD_NUMBER: _ClassVar[int]
    index: int
    split: Split
    with_classes: bool
    def __init__(self, split: _Optional[_Union[Split, str]] = ..., index: _Optional[int] = ..., with_classes: bool = ...) -> None: ...

class GetImageResponse(_message.Message):
    __slots__ = ["classes", "failure", "header", "rows"]
    class Header(_message.Message):
        __slots__ = ["dataset", "file", "shape", "source"]
        DATASET_FIELD_NUMBER: _ClassVar[int]
        FILE_FIELD_NUMBER: _ClassVar[int]
        SHAPE_FIELD_NUMBER: _ClassVar[int]
        SOURCE_FIELD_NUMBER: _ClassVar[int]
        dataset: bytes
        file: bytes
        shape: _containers.RepeatedScalarFieldContainer[int]
        source: Source
        def __init__(self, source: _Optional[_Union[Source, _Mapping]] = ..., shape: _Optional[_Iterable[int]] = ..., file: _Optional[bytes] = ..., dataset: _Optional[bytes] = ...) -> None: ...
    class Rows(_message.Message):
        __slots__ = ["image", "labels"]
        IMAGE_FIELD_NUMBER: _ClassVar[int]
        LABELS_FIELD_NUMBER: _ClassVar[int]
        image: bytes
        labels: bytes
        def __init__(self, image: _Optional[bytes] = ..., labels: _Optional[bytes] = ...) -> None: ...
    CLASSES_FIELD_NUMBER: _ClassVar[int]
    FAILURE_FIELD_NUMBER: _ClassVar[int]
    HEADER_FIELD_NUMBER: _ClassVar[int]
    ROWS_FIELD_NUMBER: _ClassVar[int]
    classes: Labels.Classes
    failure: Failure
    header: GetImageResponse.Header
    rows: GetImageResponse.Rows
    def __init__(self, header: _Optional[_Union[GetImageResponse.Header, _Mapping]] = ..., rows: _Optional[_Union[GetImageResponse.Rows, _Mapping]] = ..., failure: _Optional[_Union[Failure, _Mapping]] = ..., classes: _Optional[_Union[Labels.Classes, _Mapping]] = ...) -> None: ...

class GetStatusRequest(_message.Message):
    __slots__ = ["brief", "training_devices", "with_setup"]
    BRIEF_FIELD_NUMBER: _ClassVar[int]
    TRAINING_DEVICES_FIELD_NUMBER: _ClassVar[int]
    WITH_SETUP_FIELD_NUMBER: _ClassVar[int]
    brief: bool
    training_devices: _containers.RepeatedScalarFieldContainer[str]
    with_setup: bool
    def __init__(self, training_devices: _Optional[_Iterable[str]] = ..., brief: bool = ..., with_setup: bool = ...) -> None: ...

class GetStatusResponse(_message.Message):
    __slots__ = ["activity", "batches_served", "boot_id", "data", "device", "device_conflict", "instance", "protocol", "recipe_fingerprint", "setup_json", "state", "streams", "targets", "uptime_seconds", "uses_gpu", "version"]
    class State(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = []
    ACTIVITY_FIELD_NUMBER: _ClassVar[int]
    BATCHES_SERVED_FIELD_NUMBER: _ClassVar[int]
    BOOT_ID_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    DEVICE_CONFLICT_FIELD_NUMBER: _ClassVar[int]
    DEVICE_FIELD_NUMBER: _ClassVar[int]
    INSTANCE_FIELD_NUMBER: _ClassVar[int]
    PROTOCOL_FIELD_NUMBER: _ClassVar[int]
    RECIPE_FINGERPRINT_FIELD_NUMBER: _ClassVar[int]
    SETUP_JSON_FIELD_NUMBER: _ClassVar[int]
    STATE_DRAINING: GetStatusResponse.State
    STATE_FAILED: GetStatusResponse.State
    STATE_FIELD_NUMBER: _ClassVar[int]
    STATE_LOADING: GetStatusResponse.State
    STATE_SERVING: GetStatusResponse.State
    STATE_UNSPECIFIED: GetStatusResponse.State
    STREAMS_FIELD_NUMBER: _ClassVar[int]
    TARGETS_FIELD_NUMBER: _ClassVar[int]
    UPTIME_SECONDS_FIELD_NUMBER: _ClassVar[int]
    USES_GPU_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    activity: str
    batches_served: int
    boot_id: str
    data: DataSummary
    device: str
    device_conflict: str
    instance: str
    protocol: int
    recipe_fingerprint: str
    setup_json: str
    state: GetStatusResponse.State
    streams: _containers.RepeatedCompositeFieldContainer[StreamStatus]
    targets: _containers.RepeatedCompositeFieldContainer[TargetStatus]
    uptime_seconds: float
    uses_gpu: bool
    version: str
    def __init__(self, state: _Optional[_Union[GetStatusResponse.State, str]] = ..., activity: _Optional[str] = ..., version: _Optional[str] = ..., device: _Optional[str] = ..., uptime_seconds: _Optional[float] = ..., data: _Optional[_Union[DataSummary, _Mapping]] = ..., streams: _Optional[_Iterable[_Union[StreamStatus, _Mapping]]] = ..., batches_served: _Optional[int] = ..., uses_gpu: bool = ..., device_conflict: _Optional[str] = ..., instance: _Optional[str] = ..., boot_id: _Optional[str] = ..., recipe_fingerprint: _Optional[str] = ..., targets: _Optional[_Iterable[_Union[TargetStatus, _Mapping]]] = ..., setup_json: _Optional[str] = ..., protocol: _Optional[int] = ...) -> None: ...

class Labels(_message.Message):
    __slots__ = ["classes", "ids", "lengths"]
    class Classes(_message.Message):
        __slots__ = ["by_id"]
        class ByIdEntry(_message.Message):
            __slots__ = ["key", "value"]
            KEY_FIELD_NUMBER: _ClassVar[int]
            VALUE_FIELD_NUMBER: _ClassVar[int]
            key: int
            value: int
            def __init__(self, key: _Optional[int] = ..., value: _Optional[int] = ...) -> None: ...
        BY_ID_FIELD_NUMBER: _ClassVar[int]
        by_id: _containers.ScalarMap[int, int]
        def __init__(self, by_id: _Optional[_Mapping[int, int]] = ...) -> None: ...
    CLASSES_FIELD_NUMBER: _ClassVar[int]
    IDS_FIELD_NUMBER: _ClassVar[int]
    LENGTHS_FIELD_NUMBER: _ClassVar[int]
    classes: Labels.Classes
    ids: bytes
    lengths: bytes
    def __init__(self, ids: _Optional[bytes] = ..., lengths: _Optional[bytes] = ..., classes: _Optional[_Union[Labels.Classes, _Mapping]] = ...) -> None: ...

class Open(_message.Message):
    __slots__ = ["client", "given_labels", "narrow_labels", "prefetch", "recipe_json", "shared_memory", "split", "training_devices", "with_labels"]
    CLIENT_FIELD_NUMBER: _ClassVar[int]
    GIVEN_LABELS_FIELD_NUMBER: _ClassVar[int]
    NARROW_LABELS_FIELD_NUMBER: _ClassVar[int]
    PREFETCH_FIELD_NUMBER: _ClassVar[int]
    RECIPE_JSON_FIELD_NUMBER: _ClassVar[int]
    SHARED_MEMORY_FIELD_NUMBER: _ClassVar[int]
    SPLIT_FIELD_NUMBER: _ClassVar[int]
    TRAINING_DEVICES_FIELD_NUMBER: _ClassVar[int]
    WITH_LABELS_FIELD_NUMBER: _ClassVar[int]
    client: Client
    given_labels: bool
    narrow_labels: bool
    prefetch: int
    recipe_json: str
    shared_memory: bool
    split: Split
    training_devices: _containers.RepeatedScalarFieldContainer[str]
    with_labels: bool
    def __init__(self, recipe_json: _Optional[str] = ..., split: _Optional[_Union[Split, str]] = ..., with_labels: bool = ..., shared_memory: bool = ..., prefetch: _Optional[int] = ..., training_devices: _Optional[_Iterable[str]] = ..., given_labels: bool = ..., narrow_labels: bool = ..., client: _Optional[_Union[Client, _Mapping]] = ...) -> None: ...

class Opened(_message.Message):
    __slots__ = ["arithmetic_version", "arrays", "backend", "batch_count", "fingerprint", "prefetch", "rays", "recipe_json", "shared_memory", "shared_memory_problem", "warnings"]
    ARITHMETIC_VERSION_FIELD_NUMBER: _ClassVar[int]
    ARRAYS_FIELD_NUMBER: _ClassVar[int]
    BACKEND_FIELD_NUMBER: _ClassVar[int]
    BATCH_COUNT_FIELD_NUMBER: _ClassVar[int]
    FINGERPRINT_FIELD_NUMBER: _ClassVar[int]
    PREFETCH_FIELD_NUMBER: _ClassVar[int]
    RAYS_FIELD_NUMBER: _ClassVar[int]
    RECIPE_JSON_FIELD_NUMBER: _ClassVar[int]
    SHARED_MEMORY_FIELD_NUMBER: _ClassVar[int]
    SHARED_MEMORY_PROBLEM_FIELD_NUMBER: _ClassVar[int]
    WARNINGS_FIELD_NUMBER: _ClassVar[int]
    arithmetic_version: int
    arrays: _containers.RepeatedCompositeFieldContainer[Array]
    backend: str
    batch_count: int
    fingerprint: str
    prefetch: int
    rays: _containers.RepeatedScalarFieldContainer[float]
    recipe_json: str
    shared_memory: SharedMemory
    shared_memory_problem: str
    warnings: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, recipe_json: _Optional[str] = ..., fingerprint: _Optional[str] = ..., arrays: _Optional[_Iterable[_Union[Array, _Mapping]]] = ..., rays: _Optional[_Iterable[float]] = ..., batch_count: _Optional[int] = ..., prefetch: _Optional[int] = ..., shared_memory: _Optional[_Union[SharedMemory, _Mapping]] = ..., shared_memory_problem: _Optional[str] = ..., arithmetic_version: _Optional[int] = ..., backend: _Optional[str] = ..., warnings: _Optional[_Iterable[str]] = ...) -> None: ...

class Packed(_message.Message):
    __slots__ = ["bytes", "index", "samples", "slot"]
    class Sample(_message.Message):
        __slots__ = ["section_bytes", "source"]
        SECTION_BYTES_FIELD_NUMBER: _ClassVar[int]
        SOURCE_FIELD_NUMBER: _ClassVar[int]
        section_bytes: _containers.RepeatedScalarFieldContainer[int]
        source: Source
        def __init__(self, source: _Optional[_Union[Source, _Mapping]] = ..., section_bytes: _Optional[_Iterable[int]] = ...) -> None: ...
    BYTES_FIELD_NUMBER: _ClassVar[int]
    INDEX_FIELD_NUMBER: _ClassVar[int]
    SAMPLES_FIELD_NUMBER: _ClassVar[int]
    SLOT_FIELD_NUMBER: _ClassVar[int]
    bytes: int
    index: int
    samples: _containers.RepeatedCompositeFieldContainer[Packed.Sample]
    slot: int
    def __init__(self, index: _Optional[int] = ..., samples: _Optional[_Iterable[_Union[Packed.Sample, _Mapping]]] = ..., bytes: _Optional[int] = ..., slot: _Optional[int] = ...) -> None: ...

class SharedMemory(_message.Message):
    __slots__ = ["slot_bytes", "slots", "socket", "ticket"]
    SLOTS_FIELD_NUMBER: _ClassVar[int]
    SLOT_BYTES_FIELD_NUMBER: _ClassVar[int]
    SOCKET_FIELD_NUMBER: _ClassVar[int]
    TICKET_FIELD_NUMBER: _ClassVar[int]
    slot_bytes: int
    slots: int
    socket: bytes
    ticket: bytes
    def __init__(self, socket: _Optional[bytes] = ..., ticket: _Optional[bytes] = ..., slots: _Optional[int] = ..., slot_bytes: _Optional[int] = ...) -> None: ...

class Source(_message.Message):
    __slots__ = ["dataset", "dataset_number", "frame", "name", "origin"]
    DATASET_FIELD_NUMBER: _ClassVar[int]
    DATASET_NUMBER_FIELD_NUMBER: _ClassVar[int]
    FRAME_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    ORIGIN_FIELD_NUMBER: _ClassVar[int]
    dataset: str
    dataset_number: int
    frame: int
    name: bytes
    origin: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, name: _Optional[bytes] = ..., origin: _Optional[_Iterable[int]] = ..., frame: _Optional[int] = ..., dataset: _Optional[str] = ..., dataset_number: _Optional[int] = ...) -> None: ...

class StreamRequest(_message.Message):
    __slots__ = ["fetch", "open"]
    FETCH_FIELD_NUMBER: _ClassVar[int]
    OPEN_FIELD_NUMBER: _ClassVar[int]
    fetch: Fetch
    open: Open
    def __init__(self, open: _Optional[_Union[Open, _Mapping]] = ..., fetch: _Optional[_Union[Fetch, _Mapping]] = ...) -> None: ...

class StreamResponse(_message.Message):
    __slots__ = ["chunk", "failure", "filled", "opened", "packed"]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    FAILURE_FIELD_NUMBER: _ClassVar[int]
    FILLED_FIELD_NUMBER: _ClassVar[int]
    OPENED_FIELD_NUMBER: _ClassVar[int]
    PACKED_FIELD_NUMBER: _ClassVar[int]
    chunk: bytes
    failure: Failure
    filled: Filled
    opened: Opened
    packed: Packed
    def __init__(self, opened: _Optional[_Union[Opened, _Mapping]] = ..., filled: _Optional[_Union[Filled, _Mapping]] = ..., packed: _Optional[_Union[Packed, _Mapping]] = ..., chunk: _Optional[bytes] = ..., failure: _Optional[_Union[Failure, _Mapping]] = ...) -> None: ...

class StreamStatus(_message.Message):
    __slots__ = ["batches_served", "client", "description", "id", "patches_per_second", "split", "targets", "transport"]
    BATCHES_SERVED_FIELD_NUMBER: _ClassVar[int]
    CLIENT_FIELD_NUMBER: _ClassVar[int]
    DESCRIPTION_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    PATCHES_PER_SECOND_FIELD_NUMBER: _ClassVar[int]
    SPLIT_FIELD_NUMBER: _ClassVar[int]
    TARGETS_FIELD_NUMBER: _ClassVar[int]
    TRANSPORT_FIELD_NUMBER: _ClassVar[int]
    batches_served: int
    client: Client
    description: str
    id: int
    patches_per_second: float
    split: Split
    targets: _containers.RepeatedCompositeFieldContainer[TargetStatus]
    transport: str
    def __init__(self, id: _Optional[int] = ..., split: _Optional[_Union[Split, str]] = ..., transport: _Optional[str] = ..., description: _Optional[str] = ..., batches_served: _Optional[int] = ..., patches_per_second: _Optional[float] = ..., targets: _Optional[_Iterable[_Union[TargetStatus, _Mapping]]] = ..., client: _Optional[_Union[Client, _Mapping]] = ...) -> None: ...

class TargetStatus(_message.Message):
    __slots__ = ["device", "name"]
    DEVICE_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    device: str
    name: str
    def __init__(self, name: _Optional[str] = ..., device: _Optional[str] = ...) -> None: ...

class Protocol(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = []

class Split(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = []
