# rattler-build build --recipe packaging/conda -c conda-forge
package:
  name: starfeed
  version: 0.3.0

source:
  - path: ../..
  # Conda-forge lacks these headers.
  - git: https://github.com/DEShawResearch/random123.git
    tag: v1.14.0
    target_directory: random123

build:
  skip: not linux
  script: >-
    python -m pip install . --no-deps --no-build-isolation
    -Ccmake.define.random123_INCLUDE_DIR="$SRC_DIR/random123/include"
    -Ccmake.define.STARFEED_STATIC_OPENCV=OFF

requirements:
  build:
    - ${{ compiler('c') }}
    - ${{ compiler('cxx') }}
    - cmake 3.*
    - ninja
    - pkg-config
  host:
    - blosc
    - cereal
    - clblast
    - clfft
    - clhpp
    - cli11
    - fmt 10.*
    - hdf5 * nompi*
    - imath
    - isa-l
    - libabseil
    - libgrpc
    - libhwy
    - libjpeg-turbo
    - liblzf
    - libmatio
    - libopencv 4.*
    - libpng
    - libprotobuf
    - libtiff
    - libcurl
    - libzip
    - nlohmann_json
    - ocl-icd
    - openssl
    - pip
    - prometheus-cpp
    - pugixml
    - python
    - qhull
    - re2
    - scikit-build-core
    - spdlog
    - utfcpp
    - xxhash
    - yaml-cpp
    - zlib
    - zstd
  run:
    - clblast
    - clfft
    - cloudpickle >=2.2
    - grpcio >=1.51
    - loky >=3.4
    - numpy >=1.23
    - onnxruntime >=1.16
    - pillow >=9.1
    - protobuf >=3.19
    - psutil >=5.9
    - python
    - roifile >=2024.1
    - tifffile >=2023.7
    - tqdm >=4.62

tests:
  - python:
      imports: [starfeed]
  - script: starfeed bench --generated 2d --device cpu --seconds 0.1

about:
  summary: Training batches for cell segmentation, made on the fly by a C++ daemon
  license: BSD-3-Clause
  license_file: [LICENSE, random123/LICENSE]
