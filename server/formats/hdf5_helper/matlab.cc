#include "server/formats/hdf5_helper/matlab.h"

#include <matio.h>

#include <algorithm>
#include <map>
#include <memory>
#include <vector>

namespace starfeed::hdf5 {
namespace {

using Variable = std::unique_ptr<matvar_t, void (*)(matvar_t*)>;

// As NumPy writes it; null for what is not plain numbers.
const char* type_of(const matvar_t& variable) {
  constexpr const char* kTypes[] = {"<f8", "<f4", "<i1", "<u1", "<i2",
                                    "<u2", "<i4", "<u4", "<i8", "<u8"};
  const bool is_plain = variable.class_type >= MAT_C_DOUBLE &&
                        variable.class_type <= MAT_C_UINT64 && variable.isComplex == 0;
  return is_plain ? kTypes[variable.class_type - MAT_C_DOUBLE] : nullptr;
}

size_t count_of(const matvar_t& variable) {
  size_t count = 1;
  for (int axis = 0; axis < variable.rank; ++axis) count *= variable.dims[axis];
  return count;
}

[[noreturn]] void refuse_damaged() {
  refuse("is damaged, cut short or not MATLAB's: save it again.");
}

class MatFile {
 public:
  explicit MatFile(const char* path) : file_(Mat_Open(path, MAT_ACC_RDONLY)) {
    if (file_ == nullptr) refuse_damaged();
    while (matvar_t* next = Mat_VarReadNextInfo(file_)) {
      Variable variable(next, Mat_VarFree);
      if (next->name != nullptr && type_of(*next) != nullptr && next->rank <= kMaxAxes)
        variables_.emplace(next->name, std::move(variable));
    }
  }

  matvar_t* find(std::initializer_list<const char*> names) const {
    for (const char* name : names) {
      if (const auto found = variables_.find(name); found != variables_.end())
        return found->second.get();
    }
    return nullptr;
  }

  matvar_t& labels(const std::string& name) const {
    if (matvar_t* found = find({name.empty() ? "inst_map" : name.c_str()})) return *found;
    std::string names;
    std::vector<matvar_t*> planes;
    for (const auto& [variable_name, variable] : variables_) {
      if (variable->rank < 2 || variable->dims[0] < 2 || variable->dims[1] < 2) continue;
      names += (names.empty() ? "" : ", ") + variable_name;
      planes.push_back(variable.get());
    }
    if (planes.empty()) refuse("has no array of numbers: save the label image in it, as inst_map.");
    if (name.empty() && planes.size() == 1) return *planes[0];
    refuse(std::string(name.empty() ? "has no inst_map" : "is not an array in that file") +
           ": name one after a colon, as in *.mat:/" + planes[0]->name + ". It has " + names + ".");
  }

  // MATLAB has the first axis fastest.
  const char* values(matvar_t& variable) const {
    if (Mat_VarReadDataAll(file_, &variable) != 0 ||
        variable.nbytes != count_of(variable) * (type_of(variable)[2] - '0'))
      refuse_damaged();
    return static_cast<const char*>(variable.data);
  }

  std::vector<double> numbers(matvar_t& variable) const {
    const void* data = values(variable);
    const auto as = [&]<class T>(T /*zero*/) {
      return std::vector<double>(static_cast<const T*>(data),
                                 static_cast<const T*>(data) + count_of(variable));
    };
    const std::string_view type = type_of(variable);
    if (type[1] == 'f') return type[2] == '8' ? as(0.0) : as(0.0F);
    if (type[2] == '1') return as(uint8_t{});
    if (type[2] == '2') return as(uint16_t{});
    return type[2] == '4' ? as(int32_t{}) : as(int64_t{});
  }

 private:
  mat_t* file_;
  std::map<std::string, Variable> variables_;
};

// Lizard and HoVer-Net list each object's class, beside its id or in the order of the ids.
std::vector<double> classes_from_list(const MatFile& file, matvar_t& labels) {
  matvar_t* listed = file.find({"inst_type", "class"});
  if (listed == nullptr) {
    refuse("has no type_map, inst_type or class: remove data.classes and data.class_names.");
  }
  std::vector<double> pixels = file.numbers(labels);
  std::vector<double> ids = pixels;
  if (matvar_t* given = file.find({"id", "inst_uid"})) {
    ids = file.numbers(*given);
  } else {
    std::erase_if(ids, [](double id) { return !(id > 0); });
    std::sort(ids.begin(), ids.end());
    ids.erase(std::unique(ids.begin(), ids.end()), ids.end());
  }
  const std::vector<double> classes = file.numbers(*listed);
  if (classes.size() != ids.size()) {
    refuse("lists " + std::to_string(classes.size()) + " classes for " +
           std::to_string(ids.size()) + " objects: save their ids too, as id.");
  }
  std::map<double, double> by_id;
  for (size_t i = 0; i < ids.size(); ++i) by_id[ids[i]] = classes[i];
  for (double& pixel : pixels) pixel = pixel > 0 ? by_id[pixel] : 0;
  return pixels;
}

void send_transposed(const Header& header, const char* values, size_t count) {
  const size_t width = header.type[2] - '0';
  Block block{};
  std::copy_n(header.shape, header.axes, block.shape);
  std::vector<char> turned(count * width);
  for (size_t i = 0; i < count; ++i) {
    size_t place = 0;
    size_t rest = i;
    for (int axis = 0; axis < header.axes; rest /= header.shape[axis++])
      place = place * header.shape[axis] + rest % header.shape[axis];
    std::copy_n(values + i * width, width, &turned[place * width]);
  }
  send(&block, sizeof block);
  send(turned.data(), turned.size());
}

}  // namespace

void send_matlab(const char* path, const std::string& name, bool with_values) {
  Mat_LogInitFunc("", [](int /*level*/, auto* /*message*/) {});  // Newer versions add const.
  const MatFile file(path);
  const bool wants_classes = name == kClassesOfMatlab;
  matvar_t* map = wants_classes ? file.find({"type_map", "class_map"}) : nullptr;
  matvar_t& variable = map != nullptr ? *map : file.labels(wants_classes ? "" : name);
  const bool from_list = wants_classes && map == nullptr;
  const std::vector<double> classes =
      from_list ? classes_from_list(file, variable) : std::vector<double>();
  Header header{};
  std::copy_n(from_list ? "<f8" : type_of(variable), 3, header.type);
  header.axes = variable.rank;
  std::copy_n(variable.dims, variable.rank, header.shape);
  send(&header, sizeof header);
  if (!with_values) return;
  send_transposed(header,
                  from_list ? reinterpret_cast<const char*>(classes.data()) : file.values(variable),
                  count_of(variable));
}

}  // namespace starfeed::hdf5
