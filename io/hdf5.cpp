#include "recfourier/io/hdf5.hpp"

#include <fmt/core.h>
#include <hdf5.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <type_traits>

#include "recfourier/core/error.hpp"
#include "recfourier/io/input_file.hpp"

namespace recfourier::io::hdf5 {
namespace {

static_assert(std::is_same_v<hid_t, std::int64_t>, "HDF5 1.10 or later is needed");

/// The library's state is process-wide, so its lock has to be.
std::recursive_mutex& library_mutex() {
  static std::recursive_mutex mutex;
  return mutex;
}

/// An identifier of any kind, owned within one Call.
class Handle {
 public:
  explicit Handle(hid_t id) : id_(id) {}
  Handle(Handle&& other) noexcept : id_(std::exchange(other.id_, H5I_INVALID_HID)) {}
  Handle& operator=(Handle&&) = delete;
  ~Handle() {
    if (id_ >= 0) H5Idec_ref(id_);
  }
  operator hid_t() const { return id_; }

 private:
  hid_t id_;
};

/// Holds the lock and silences the library. Calling it checks a result.
class Call {
 public:
  Call(std::string_view file, std::string_view action, std::string_view name = {})
      : lock_(library_mutex()), file_(file), action_(action), name_(name) {
    silenced_ =
        H5Eget_auto2(H5E_DEFAULT, &printer_, &printer_data_) >= 0 && H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr) >= 0;
  }
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call() {
    if (silenced_) H5Eset_auto2(H5E_DEFAULT, printer_, printer_data_);
  }

  template <class Result>
  Result operator()(Result result) const {
    if (result >= 0) return result;
    std::string reason = "HDF5 gives no reason";
    const auto innermost = [](unsigned depth, const H5E_error2_t* error, void* out) -> herr_t {
      if (depth == 0 && error->desc != nullptr) *static_cast<std::string*>(out) = error->desc;
      return 0;
    };
    H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, innermost, &reason);
    fail(reason);
  }
  Handle own(hid_t id) const { return Handle((*this)(id)); }
  [[noreturn]] void fail(std::string_view reason) const {
    throw Error(fmt::format("{}: cannot {}{}{}: {}", file_, action_, name_.empty() ? "" : " ", name_, reason));
  }

 private:
  std::lock_guard<std::recursive_mutex> lock_;
  std::string_view file_, action_, name_;
  H5E_auto2_t printer_ = nullptr;
  void* printer_data_ = nullptr;
  bool silenced_ = false;
};

template <class T>
hid_t native_type() {
  if constexpr (std::is_same_v<T, std::int32_t>) return H5T_NATIVE_INT32;
  if constexpr (std::is_same_v<T, std::int64_t>) return H5T_NATIVE_INT64;
  if constexpr (std::is_same_v<T, std::uint8_t>) return H5T_NATIVE_UINT8;
  return std::is_same_v<T, float> ? H5T_NATIVE_FLOAT : H5T_NATIVE_DOUBLE;
}

/// A scalar's for an empty shape.
Handle make_space(const Call& call, const Shape& shape) {
  const std::vector<hsize_t> extents(shape.begin(), shape.end());
  return call.own(H5Screate_simple(static_cast<int>(extents.size()), extents.data(), nullptr));
}

Shape shape_of(const Call& call, hid_t space) {
  std::vector<hsize_t> extents(call(H5Sget_simple_extent_ndims(space)));
  call(H5Sget_simple_extent_dims(space, extents.data(), nullptr));
  return {extents.begin(), extents.end()};
}

/// In double, which a damaged file cannot overflow.
double element_count(const Shape& shape) {
  double count = 1;
  for (const std::uint64_t extent : shape) count *= static_cast<double>(extent);
  return count;
}

Handle making_parents(const Call& call) {
  Handle links = call.own(H5Pcreate(H5P_LINK_CREATE));
  call(H5Pset_create_intermediate_group(links, 1));
  return links;
}

/// Without times, the same contents give the same bytes.
Handle timeless(const Call& call, hid_t property_class) {
  Handle properties = call.own(H5Pcreate(property_class));
  call(H5Pset_obj_track_times(properties, false));
  return properties;
}

void write_strings(const Call& call, hid_t owner, const std::string& name, const Shape& shape,
                   std::span<const std::string> values) {
  const Handle type = call.own(H5Tcopy(H5T_C_S1));
  call(H5Tset_size(type, H5T_VARIABLE));
  call(H5Tset_cset(type, H5T_CSET_UTF8));
  const Handle attribute =
      call.own(H5Acreate2(owner, name.c_str(), type, make_space(call, shape), H5P_DEFAULT, H5P_DEFAULT));
  std::vector<const char*> pointers;
  for (const std::string& value : values) pointers.push_back(value.c_str());
  call(H5Awrite(attribute, type, static_cast<const void*>(pointers.data())));
}

template <class Info>
herr_t collect_name(hid_t /*parent*/, const char* name, const Info* /*info*/, void* names) {
  static_cast<std::vector<std::string>*>(names)->emplace_back(name);
  return 0;
}

}  // namespace

Node Node::open_file(const std::string& path) {
  const InputFile readable(path);  // For the system's own words if it is not.
  const Call call(path, "open it as HDF5");
  const Handle access = call.own(H5Pcreate(H5P_FILE_ACCESS));
#if H5_VERSION_GE(1, 12, 1) || (H5_VERSION_GE(1, 10, 7) && H5_VERS_MINOR == 10)
  // The lock fails on many NFS and Lustre mounts, and while another program has the file open for writing.
  call(H5Pset_file_locking(access, false, true));
#endif
  return {call(H5Fopen(path.c_str(), H5F_ACC_RDONLY, access)), path};
}

Node::Node(Node&& other) noexcept : id_(std::exchange(other.id_, H5I_INVALID_HID)), file_(std::move(other.file_)) {}

Node& Node::operator=(Node&& other) noexcept {
  std::swap(id_, other.id_);
  std::swap(file_, other.file_);
  return *this;
}

Node::~Node() {
  if (id_ < 0) return;
  const Call call(file_, "close");
  H5Idec_ref(id_);
}

bool Node::has(const std::string& name) const {
  const Call call(file_, "find", name);
  return H5Oexists_by_name(id_, name.c_str(), H5P_DEFAULT) > 0;  // A missing parent is a failure, and also a no.
}

Node Node::open(const std::string& name) const {
  const Call call(file_, "open", name);
  return {call(H5Oopen(id_, name.c_str(), H5P_DEFAULT)), file_};
}

bool Node::is_dataset() const {
  const Call call(file_, "inspect an object");
  return call(H5Iget_type(id_)) == H5I_DATASET;
}

std::vector<std::string> Node::members() const {
  const Call call(file_, "list a group");
  std::vector<std::string> names;
  call(H5Literate(id_, H5_INDEX_NAME, H5_ITER_INC, nullptr, collect_name<H5L_info_t>, &names));
  return names;
}

std::vector<std::string> Node::attributes() const {
  const Call call(file_, "list attributes");
  std::vector<std::string> names;
  call(H5Aiterate2(id_, H5_INDEX_NAME, H5_ITER_INC, nullptr, collect_name<H5A_info_t>, &names));
  return names;
}

std::optional<std::string> Node::text(const std::string& name) const {
  std::vector<std::string> values = texts(name);
  if (values.size() > 1) Call(file_, "read the attribute", name).fail("it is not one string");
  return values.empty() ? std::nullopt : std::optional(std::move(values[0]));
}

std::vector<std::string> Node::texts(const std::string& name) const {
  const Call call(file_, "read the attribute", name);
  if (call(H5Aexists(id_, name.c_str())) == 0) return {};
  const Handle attribute = call.own(H5Aopen(id_, name.c_str(), H5P_DEFAULT));
  const Handle type = call.own(H5Aget_type(attribute));
  const hssize_t count = call(H5Sget_simple_extent_npoints(call.own(H5Aget_space(attribute))));
  if (H5Tget_class(type) != H5T_STRING || count < 1 || count > 65536) call.fail("it is not text");
  if (call(H5Tis_variable_str(type)) == 0) {
    if (count != 1) call.fail("it is not one string");
    std::string value(H5Tget_size(type), '\0');
    call(H5Aread(attribute, type, value.data()));
    value.resize(std::strlen(value.c_str()));
    return {value};
  }
  std::vector<char*> pointers(count);
  std::vector<std::unique_ptr<char, herr_t (*)(void*)>> owners;
  owners.reserve(count);
  call(H5Aread(attribute, type, static_cast<void*>(pointers.data())));
  for (char* characters : pointers) owners.emplace_back(characters, H5free_memory);
  std::vector<std::string> values(count);
  std::ranges::transform(pointers, values.begin(), [](const char* text) { return text != nullptr ? text : ""; });
  return values;
}

template <class T>
std::optional<T> Node::number(const std::string& name) const {
  const Call call(file_, "read the attribute", name);
  if (call(H5Aexists(id_, name.c_str())) == 0) return std::nullopt;
  const Handle attribute = call.own(H5Aopen(id_, name.c_str(), H5P_DEFAULT));
  const hssize_t count = call(H5Sget_simple_extent_npoints(call.own(H5Aget_space(attribute))));
  if (count < 1 || count > 65536) call.fail("it is not a number");
  std::vector<T> values(count);
  call(H5Aread(attribute, native_type<T>(), values.data()));
  return values[0];
}

Shape Node::shape() const {
  const Call call(file_, "read a dataset");
  Shape shape = shape_of(call, call.own(H5Dget_space(id_)));
  // Data that was never written would read as zeros. Deflate packs at most 1032 bytes into one.
  const Handle properties = call.own(H5Dget_create_plist(id_));
  const double packing = call(H5Pget_nfilters(properties)) > 0 ? 1100 : 1;
  const double bytes = element_count(shape) * static_cast<double>(H5Tget_size(call.own(H5Dget_type(id_))));
  if (H5Pget_layout(properties) != H5D_VIRTUAL && bytes > packing * static_cast<double>(H5Dget_storage_size(id_))) {
    call.fail("the file holds less data than the dataset's shape claims");
  }
  return shape;
}

std::uint64_t Node::chunk_depth() const {
  const Call call(file_, "read a dataset");
  const Handle properties = call.own(H5Dget_create_plist(id_));
  hsize_t depth = 1;
  if (call(H5Pget_layout(properties)) == H5D_CHUNKED) call(H5Pget_chunk(properties, 1, &depth));
  return depth;
}

template <class T>
void Node::read(std::uint64_t first, std::uint64_t count, std::span<T> out) const {
  const Call call(file_, "read a dataset");
  const Handle space = call.own(H5Dget_space(id_));
  Shape shape = shape_of(call, space);
  if (shape.empty() || count > shape[0] || first > shape[0] - count) call.fail("it is smaller than expected");
  shape[0] = count;
  if (element_count(shape) != static_cast<double>(out.size())) call.fail("it does not have the expected shape");
  if (out.empty()) return;
  std::vector<hsize_t> start(shape.size());
  start[0] = first;
  const std::vector<hsize_t> extents(shape.begin(), shape.end());
  call(H5Sselect_hyperslab(space, H5S_SELECT_SET, start.data(), nullptr, extents.data(), nullptr));
  call(H5Dread(id_, native_type<T>(), make_space(call, shape), space, H5P_DEFAULT, out.data()));
}

template <class T>
std::vector<T> Node::read_all(std::uint64_t most) const {
  const Shape extents = shape();
  const double count = element_count(extents);
  if (extents.empty() || count > static_cast<double>(most)) {
    throw Error(file_ + ": a dataset does not have the expected shape");
  }
  std::vector<T> values(static_cast<std::size_t>(count));
  read<T>(0, extents[0], values);
  return values;
}

std::optional<std::uint64_t> Node::plain_float_offset() const {
  const Call call(file_, "read a dataset");
  if (call(H5Tequal(call.own(H5Dget_type(id_)), H5T_NATIVE_FLOAT)) == 0) return std::nullopt;
  // An external link leads to a dataset in another file.
  std::string owner(file_.size() + 2, '\0');
  call(H5Fget_name(id_, owner.data(), owner.size()));
  const haddr_t offset = H5Dget_offset(id_);
  if (offset == HADDR_UNDEF || file_ != owner.c_str()) return std::nullopt;
  return offset;
}

Node Node::create_group(const std::string& name, bool ordered) {
  const Call call(file_, "create", name);
  const Handle properties = timeless(call, H5P_GROUP_CREATE);
  if (ordered) call(H5Pset_attr_creation_order(properties, H5P_CRT_ORDER_TRACKED | H5P_CRT_ORDER_INDEXED));
  return {call(H5Gcreate2(id_, name.c_str(), making_parents(call), properties, H5P_DEFAULT)), file_};
}

void Node::set_text(const std::string& name, const std::string& value) {
  write_strings(Call(file_, "write the attribute", name), id_, name, {}, {&value, 1});
}

void Node::set_texts(const std::string& name, std::span<const std::string> values) {
  write_strings(Call(file_, "write the attribute", name), id_, name, {values.size()}, values);
}

template <class T>
void Node::set_number(const std::string& name, T value, bool as_array) {
  const Call call(file_, "write the attribute", name);
  const Handle space = make_space(call, as_array ? Shape{1} : Shape{});
  const Handle attribute = call.own(H5Acreate2(id_, name.c_str(), native_type<T>(), space, H5P_DEFAULT, H5P_DEFAULT));
  call(H5Awrite(attribute, native_type<T>(), &value));
}

template <class T>
void Node::write_dataset(const std::string& name, std::span<const T> values) {
  const Call call(file_, "write", name);
  const Handle dataset = call.own(H5Dcreate2(id_, name.c_str(), native_type<T>(), make_space(call, {values.size()}),
                                             making_parents(call), timeless(call, H5P_DATASET_CREATE), H5P_DEFAULT));
  if (!values.empty()) call(H5Dwrite(dataset, native_type<T>(), H5S_ALL, H5S_ALL, H5P_DEFAULT, values.data()));
}

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a type.
#define RECFOURIER_INSTANTIATE(T)                                                \
  template std::optional<T> Node::number<T>(const std::string&) const;           \
  template void Node::read<T>(std::uint64_t, std::uint64_t, std::span<T>) const; \
  template std::vector<T> Node::read_all<T>(std::uint64_t) const;                \
  template void Node::set_number<T>(const std::string&, T, bool);                \
  template void Node::write_dataset<T>(const std::string&, std::span<const T>);
// NOLINTEND(bugprone-macro-parentheses)
RECFOURIER_INSTANTIATE(std::int32_t)
RECFOURIER_INSTANTIATE(std::int64_t)
RECFOURIER_INSTANTIATE(std::uint8_t)
RECFOURIER_INSTANTIATE(float)
RECFOURIER_INSTANTIATE(double)
#undef RECFOURIER_INSTANTIATE

/// The library's in-memory driver grows `image` only as far as it writes, and here it cannot free it.
struct FileBuilder::State {
  StagedFile* file = nullptr;
  std::vector<std::byte> image;
  std::uint64_t reserved_end = 0;
  std::optional<Node> root;

  static void* resize(void* /*old*/, std::size_t bytes, H5FD_file_image_op_t /*operation*/, void* self) {
    std::vector<std::byte>& memory = static_cast<State*>(self)->image;
    try {
      memory.resize(bytes);
    } catch (const std::bad_alloc&) {
      return nullptr;
    }
    return memory.data();
  }
};

FileBuilder::FileBuilder(StagedFile& file) : state_(std::make_unique<State>()) {
  state_->file = &file;
  const Call call(file.path(), "create an HDF5 file");
  H5FD_file_image_callbacks_t callbacks{};
  callbacks.image_realloc = State::resize;
  callbacks.image_free = [](void*, H5FD_file_image_op_t, void*) -> herr_t { return 0; };
  callbacks.udata_copy = [](void* state) { return state; };
  callbacks.udata_free = [](void*) -> herr_t { return 0; };
  callbacks.udata = state_.get();
  const Handle access = call.own(H5Pcreate(H5P_FILE_ACCESS));
  call(H5Pset_fapl_core(access, 4096, false));
  call(H5Pset_file_image_callbacks(access, &callbacks));
  call(H5Pset_meta_block_size(access, 64 * 1024));  // Room for all the structure, ahead of the large datasets.
  call(H5Pset_fclose_degree(access, H5F_CLOSE_STRONG));
  // The driver tells files apart by name, and first tries to open that name, so it must be one that cannot exist.
  const std::string name = fmt::format("/dev/null/{}", static_cast<const void*>(state_.get()));
  state_->root =
      Node(call(H5Fcreate(name.c_str(), H5F_ACC_TRUNC, timeless(call, H5P_FILE_CREATE), access)), file.path());
}

FileBuilder::~FileBuilder() = default;

Node& FileBuilder::root() {
  if (!state_->root) throw Error(state_->file->path() + ": the HDF5 file is already finished");
  return *state_->root;
}

std::uint64_t FileBuilder::reserve_floats(const std::string& name, const Shape& shape) {
  const Call call(state_->file->path(), "create", name);
  const Handle properties = timeless(call, H5P_DATASET_CREATE);
  call(H5Pset_alloc_time(properties, H5D_ALLOC_TIME_EARLY));
  call(H5Pset_fill_time(properties, H5D_FILL_TIME_NEVER));
  const Handle dataset = call.own(H5Dcreate2(root().id_, name.c_str(), H5T_NATIVE_FLOAT, make_space(call, shape),
                                             making_parents(call), properties, H5P_DEFAULT));
  const haddr_t offset = H5Dget_offset(dataset);
  if (offset == HADDR_UNDEF) call.fail("it was given no space");
  state_->reserved_end = std::max<std::uint64_t>(state_->reserved_end, offset + H5Dget_storage_size(dataset));
  return offset;
}

FileBuilder::Written FileBuilder::finish() {
  hsize_t file_bytes = 0;
  {
    const Call call(state_->file->path(), "finish the HDF5 file");
    call(H5Fget_filesize(root().id_, &file_bytes));
    call(H5Fclose(std::exchange(root().id_, H5I_INVALID_HID)));
    state_->root.reset();
  }
  const Written written{state_->image,
                        std::max<std::uint64_t>({file_bytes, state_->reserved_end, state_->image.size()})};
  state_->file->reserve(written.file_bytes);
  state_->file->write_at(0, written.structure);
  return written;
}

}  // namespace recfourier::io::hdf5
