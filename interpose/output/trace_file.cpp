// Creates and appends to the trace without ever touching a file of the program's.
#include "interpose/output/trace_file.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>

#include "proto/format.h"
#include "proto/ring_layout.h"

namespace snaptrace {
namespace {

constexpr mode_t kPrivate = 0600;  // traces hold source text

void make_folders(const std::string& folder) {
  for (size_t end = 1; end <= folder.size(); ++end) {
    if (end == folder.size() || folder[end] == '/') mkdir(folder.substr(0, end).c_str(), 0777);
  }
}

}  // namespace

bool leave_descriptor_table() {
  constexpr long kCloseRange = 436;  // older headers have neither name
  constexpr unsigned kUnshare = 2;
  return syscall(kCloseRange, 0U, ~0U, kUnshare) == 0;
}

int TraceFile::create(const std::string& folder, const std::string& stem, bool shared_descriptors) {
  shared_descriptors_ = shared_descriptors;
  make_folders(folder);
  // Pids repeat: after exec, and in every container.
  for (int attempt = 1;; ++attempt) {
    path_.assign(folder).append("/").append(stem);
    if (attempt > 1) path_ += "-" + std::to_string(attempt);
    path_ += kTraceSuffix;
    if (const int error = create_at_path(); error != EEXIST) return error;
  }
}

int TraceFile::create_successor(const TraceFile& of) {
  shared_descriptors_ = of.shared_descriptors_;
  path_ = of.path_ + std::string(kTrimSuffix);
  unlink(path_.c_str());
  return create_at_path();
}

int TraceFile::create_at_path() {
  Descriptor file(open(path_.c_str(), O_RDWR | O_APPEND | O_CREAT | O_EXCL | O_CLOEXEC, kPrivate));
  if (!file) return errno;
  fstat(file.get(), &identity_);
  adopt(std::move(file));
  return 0;
}

int TraceFile::replace_with(TraceFile& successor) {
  if (rename(successor.path_.c_str(), path_.c_str()) != 0) return errno;
  close();
  file_ = std::move(successor.file_);
  identity_ = successor.identity_;
  size_ = successor.size_;
  return 0;
}

void TraceFile::adopt(Descriptor file) {
  file_ = std::move(file);
  if (rlimit limit{}; shared_descriptors_ && getrlimit(RLIMIT_NOFILE, &limit) == 0) {
    // A program that closes everything reuses the low numbers first.
    const int high = static_cast<int>(std::min<rlim_t>(limit.rlim_cur, 1024)) - 32;
    if (Descriptor moved(fcntl(file_.get(), F_DUPFD_CLOEXEC, high)); moved) file_ = std::move(moved);
  }
  flock lock{.l_type = F_WRLCK, .l_whence = SEEK_SET};
  // gVisor has only the older kind of lock, which would go if the program itself opened and closed the trace.
  if (is_ours() && fcntl(file_.get(), F_OFD_SETLK, &lock) != 0 && errno == EINVAL)
    fcntl(file_.get(), F_SETLK, &lock);
}

bool TraceFile::is_ours() const {
  struct stat now {};
  return fstat(file_.get(), &now) == 0 && now.st_dev == identity_.st_dev && now.st_ino == identity_.st_ino;
}

int TraceFile::reopen_if_closed() {
  for (int attempt = 0; shared_descriptors_ && !is_ours(); ++attempt) {
    file_.release();  // the program closed it, and the number may be one of its own by now
    if (attempt == 8) return EBADF;
    Descriptor file(open(path_.c_str(), O_RDWR | O_APPEND | O_CLOEXEC));
    if (!file) return errno;
    adopt(std::move(file));
  }
  return 0;
}

int TraceFile::append(std::string_view bytes) {
  if (const int error = reopen_if_closed()) return error;
  size_ += bytes.size();
  return write_all(file_.get(), bytes) ? 0 : errno;
}

int TraceFile::check() {
  if (const int error = reopen_if_closed()) return error == ENOENT ? kTraceDeleted : error;
  struct stat now {};
  if (fstat(file_.get(), &now) == 0 && now.st_nlink == 0 && identity_.st_nlink != 0) return kTraceDeleted;
  // Asked by reading, since some file systems state a size that lags behind.
  char last = 0;
  return pread(file_.get(), &last, 1, static_cast<off_t>(size_) - 1) == 0 ? kTraceTruncated : 0;
}

std::string TraceFile::read(uint64_t offset, size_t size) {
  return reopen_if_closed() == 0 ? read_at(file_.get(), offset, size) : "";
}

void TraceFile::close() {
  if (is_ours()) {
    // A forked child may hold a copy of a shared descriptor, and with it the lock.
    flock lock{.l_type = F_UNLCK, .l_whence = SEEK_SET};
    fcntl(file_.get(), F_OFD_SETLK, &lock);
    file_ = Descriptor();
  }
  file_.release();
}

}  // namespace snaptrace
