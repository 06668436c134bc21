#include "nvrtc.hpp"

#include "disk_cache.hpp"
#include "headers.hpp"

#include <dlfcn.h>

#include <memory>
#include <mutex>
#include <sstream>
#include <vector>

namespace gemm::detail {
namespace {

// The functions are declared here, so that building the library needs no NVRTC. Each returns 0 if it succeeds.
struct Nvrtc {
  using Program = struct OpaqueProgram*;
  int (*version)(int*, int*) = nullptr;
  const char* (*error_text)(int) = nullptr;
  int (*create)(Program*, const char*, const char*, int, const char* const*, const char* const*) = nullptr;
  int (*destroy)(Program*) = nullptr;
  int (*add_name)(Program, const char*) = nullptr;
  int (*compile)(Program, int, const char* const*) = nullptr;
  int (*symbol_of)(Program, const char*, const char**) = nullptr;
  int (*log_size)(Program, std::size_t*) = nullptr;
  int (*log)(Program, char*) = nullptr;
  int (*cubin_size)(Program, std::size_t*) = nullptr;
  int (*cubin)(Program, char*) = nullptr;
  std::string identity;
};

Status open_nvrtc(Nvrtc& nvrtc) {
  void* library = dlopen("libnvrtc.so.13", RTLD_LAZY);
  bool complete = library != nullptr;
  const auto find = [&]<class Function>(Function& function, const char* symbol) {
    if (complete) function = reinterpret_cast<Function>(dlsym(library, symbol));
    complete = function != nullptr;
  };
  find(nvrtc.version, "nvrtcVersion");
  find(nvrtc.error_text, "nvrtcGetErrorString");
  find(nvrtc.create, "nvrtcCreateProgram");
  find(nvrtc.destroy, "nvrtcDestroyProgram");
  find(nvrtc.add_name, "nvrtcAddNameExpression");
  find(nvrtc.compile, "nvrtcCompileProgram");
  find(nvrtc.symbol_of, "nvrtcGetLoweredName");
  find(nvrtc.log_size, "nvrtcGetProgramLogSize");
  find(nvrtc.log, "nvrtcGetProgramLog");
  find(nvrtc.cubin_size, "nvrtcGetCUBINSize");
  find(nvrtc.cubin, "nvrtcGetCUBIN");
  if (!complete)
    return Status(Code::cuda_error, "compiling a kernel at run time needs NVRTC 13, which is in the CUDA Toolkit and ",
                  "in pip's nvidia-cuda-nvrtc: ", dlerror());
  int major = 0;
  int minor = 0;
  nvrtc.version(&major, &minor);
  // NVRTC does not tell its patch level, for which the size of its file stands in.
  Dl_info file{};
  dladdr(reinterpret_cast<void*>(nvrtc.compile), &file);
  std::error_code ignored;
  nvrtc.identity = text("NVRTC ", major, ".", minor, " of ", std::filesystem::file_size(file.dli_fname, ignored));
  return {};
}

// A failure is not remembered, since the program may yet load the library from a folder of its own.
Status find_nvrtc(const Nvrtc*& found) {
  static std::mutex mutex;
  static auto* const nvrtc = new Nvrtc; // outlives main
  const std::scoped_lock lock(mutex);
  found = nvrtc;
  return nvrtc->identity.empty() ? open_nvrtc(*nvrtc) : Status{};
}

std::vector<std::string> options_for(int capability) {
  return {text("--gpu-architecture=sm_", capability, capability == 90 ? "a" : ""),
          "--std=c++20",
          "--device-as-default-execution-space",
          text("-DGEMM_ARCH=", GEMM_ARCH),
          "--no-source-include",
          "--no-cache",              // NVRTC's own would start the driver
          "--diag-error=940",        // a missing return
          "--diag-suppress=177,550", // an argument that goes unused
          "--ptxas-options=--verbose"};
}

// ptxas reports "N bytes spill stores".
int spilled_bytes_in(const std::string& log) {
  const std::size_t end = log.find(" bytes spill stores");
  return end == std::string::npos ? 0 : std::stoi(log.substr(log.rfind(' ', end - 1)));
}

Status compile(const Nvrtc& nvrtc, const KernelSource& source, const std::vector<std::string>& options,
               MachineCode& code) {
  const EmbeddedHeaders& headers = embedded_headers;
  Nvrtc::Program program = nullptr;
  int error = nvrtc.create(&program, source.text.c_str(), "kernel", headers.count, headers.texts, headers.names);
  if (error != 0) return Status(Code::cuda_error, "starting NVRTC failed: ", nvrtc.error_text(error));
  const std::unique_ptr<Nvrtc::Program, int (*)(Nvrtc::Program*)> owner(&program, nvrtc.destroy);
  const auto read = [&](auto size_of, auto copy) {
    std::size_t size = 0;
    std::string bytes(size_of(program, &size) == 0 ? size : 0, '\0');
    if (!bytes.empty()) copy(program, bytes.data());
    return bytes;
  };

  std::vector<const char*> arguments;
  arguments.reserve(options.size());
  for (const std::string& option : options) arguments.push_back(option.c_str());
  const char* symbol = nullptr;
  error = nvrtc.add_name(program, source.kernel.c_str());
  if (error == 0) error = nvrtc.compile(program, static_cast<int>(arguments.size()), arguments.data());
  if (error == 0) error = nvrtc.symbol_of(program, source.kernel.c_str(), &symbol);
  std::string log = read(nvrtc.log_size, nvrtc.log);
  log.resize(log.find_last_not_of(std::string_view("\n\0", 2)) + 1);

  constexpr int compilation_error = 6;
  if (error == compilation_error && source.has_users_code) return invalid("the epilogue does not compile:\n", log);
  if (error != 0) return Status(Code::cuda_error, "compiling a kernel failed: ", nvrtc.error_text(error), "\n", log);
  code = {symbol, read(nvrtc.cubin_size, nvrtc.cubin), spilled_bytes_in(log)};
  return {};
}

} // namespace

Status machine_code_of(const KernelSource& source, int capability, MachineCode& code) {
  const Nvrtc* nvrtc = nullptr;
  GEMM_TRY(find_nvrtc(nvrtc));
  std::vector<std::string> options = options_for(capability);
  // An exact division of floats branches, so a thread would work on one result at a time. The kernels have none.
  if (source.has_users_code) options.emplace_back("--prec-div=false");
  std::string key = text(nvrtc->identity, "\n", embedded_headers.fingerprint, "\n");
  for (const std::string& option : options) key += text(option, "\n");
  key += text(source.kernel, "\n", source.text);

  const DiskCache cache(DiskCache::usual_folder());
  if (const std::optional<std::string> entry = cache.find(key)) {
    const std::size_t line_end = entry->find('\n');
    std::istringstream(entry->substr(0, line_end)) >> code.symbol >> code.spilled_bytes;
    code.cubin = entry->substr(line_end + 1);
    code.from_cache = true;
    return {};
  }
  GEMM_TRY(compile(*nvrtc, source, options, code));
  if (code.spilled_bytes > 0) { // see kernels/support/steering.cuh
    options.emplace_back("-DGEMM_LEAN");
    MachineCode lean;
    GEMM_TRY(compile(*nvrtc, source, options, lean));
    if (lean.spilled_bytes < code.spilled_bytes) code = std::move(lean);
  }
  cache.keep(key, text(code.symbol, " ", code.spilled_bytes, "\n", code.cubin));
  return {};
}

} // namespace gemm::detail
