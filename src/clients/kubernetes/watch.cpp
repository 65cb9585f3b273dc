#include "clients/kubernetes/watch.h"

#include <random>
#include <thread>

#include "base/text.h"
#include "clients/kubernetes/api.h"
#include "clients/kubernetes/formats.h"
#include "clients/kubernetes/item_splitter.h"

namespace watchdog::kubernetes {
namespace {

constexpr Duration list_timeout = 30s;
constexpr Duration shortest_watch = 5min;
constexpr Duration silence_limit = 4min;  // A server whose data changes sends a bookmark every minute.
constexpr Duration steady_after = 1min;
constexpr int watches_per_list = 24;  // A list also compares the clocks anew.
constexpr std::size_t object_limit = 10000;

double random_fraction() {
  std::random_device source;
  return std::uniform_real_distribution<double>()(source);
}

Duration stretch(Duration duration, double jitter) {
  return std::chrono::duration_cast<Duration>(duration * (1 + jitter));
}

HttpRequest make_request(const Collection& collection, std::string_view query, std::string_view kind) {
  HttpRequest request{.target = cat(collection.target, query)};
  if (collection.metadata_only) {
    request.headers["Accept"] = cat("application/json;as=", kind, ";g=meta.k8s.io;v=v1,application/json");
  }
  return request;
}

Duration clock_offset(const HttpResponse& response, Time received) {
  const auto header = response.headers.find("date");
  const auto date = header == response.headers.end() ? std::nullopt : parse_http_date(header->second);
  if (!date) return wall_time_now().time_since_epoch() - boot_time_now().time_since_epoch();
  // The date is rounded down and was stamped earlier, so deadlines come out late, never early.
  return date->time_since_epoch() - received.time_since_epoch();
}

}  // namespace

Duration retry_delay(int failures, double jitter) {
  return stretch(std::min<Duration>(30s, 1s * (1 << std::clamp(failures - 1, 0, 5))), jitter);
}

void Watch::start() {
  std::thread([self = shared_from_this()] { self->run(); }).detach();
}

void Watch::stop() {
  const std::lock_guard lock(mutex_);
  stopped_ = true;
  changed_.notify_all();
}

void Watch::wait_for_first_list(Deadline deadline) {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, deadline.left(), [this] { return attempted_; });
}

void Watch::run() {
  Duration delay{};
  for (int failures = 0; sleep(delay);) {
    const Time began = boot_time_now();
    bool ok = list(Deadline(list_timeout));
    for (int count = 0; ok && count < watches_per_list && sleep(0s); ++count) ok = watch();
    failures = boot_time_now() - began > steady_after ? 1 : failures + 1;
    delay = retry_delay(failures, random_fraction());
  }
}

bool Watch::sleep(Duration duration) {
  std::unique_lock lock(mutex_);
  return !changed_.wait_for(lock, duration, [this] { return stopped_; });
}

bool Watch::fail(const Error& error) {
  const std::lock_guard lock(mutex_);
  problem_ = error.message;
  // The server may have been restored from a backup, and know nothing as new as our version.
  if (error.kind == ErrorKind::unavailable) resource_version_ = "0";
  attempted_ = true;
  active_at_ = boot_time_now();
  changed_.notify_all();
  return false;
}

bool Watch::list(Deadline deadline) {
  std::unique_lock lock(mutex_);
  const std::uint64_t events_before = events_;
  // With a version and no limit the server answers from its cache. Paging would make it scan etcd.
  HttpRequest request = make_request(collection_, "&resourceVersion=" + escape_url(resource_version_),
                                     "PartialObjectMetadataList");
  lock.unlock();

  Objects objects;
  ItemSplitter splitter(ItemSplitter::Stream::list, [&](const Json& item) {
    std::string kept = collection_.reduce(item);
    if (!kept.empty()) objects[item["metadata"]["uid"].text()] = std::move(kept);
    return objects.size() <= object_limit;
  });
  std::optional<Time> received;
  request.on_body = [&](std::string_view bytes) {
    if (!received) received = boot_time_now();
    return splitter.feed(bytes);
  };
  const auto response = call_api(collection_.kubeconfig, request, deadline);
  if (!response) return fail(response.error());
  const auto envelope = splitter.envelope();
  if (!envelope) return fail({ErrorKind::invalid, "the list is malformed: " + envelope.error().message});
  const std::string& resource_version = (*envelope)["metadata"]["resourceVersion"].text();
  if (resource_version.empty()) return fail({ErrorKind::invalid, "the reply is not a list"});

  lock.lock();
  active_at_ = boot_time_now();
  clock_offset_ = clock_offset(*response, received.value_or(active_at_));
  // An event that came meanwhile shows that the watch works, and may be newer than the list.
  if (events_ == events_before) {
    objects_ = std::move(objects);
    resource_version_ = resource_version;
  }
  // Not a count, so that no version of an earlier process can be mistaken for this one.
  version_ = std::max(version_ + 1, static_cast<std::uint64_t>(active_at_.time_since_epoch().count()));
  problem_.clear();
  attempted_ = true;
  changed_.notify_all();
  return true;
}

void Watch::list_if_silent(Deadline deadline) {
  std::unique_lock lock(mutex_);
  const bool silent = attempted_ && boot_time_now() - active_at_ > silence_limit;
  lock.unlock();
  if (silent) list(deadline);
}

bool Watch::watch() {
  const auto length =
      std::chrono::duration_cast<std::chrono::seconds>(stretch(shortest_watch, random_fraction()));
  std::unique_lock lock(mutex_);
  HttpRequest request =
      make_request(collection_,
                   cat("&watch=true&allowWatchBookmarks=true&timeoutSeconds=", length.count(),
                       "&resourceVersion=", escape_url(resource_version_)),
                   "PartialObjectMetadata");
  lock.unlock();

  bool applied = true;
  ItemSplitter splitter(ItemSplitter::Stream::watch,
                        [&](const Json& event) { return applied = apply(event); });
  request.on_body = [&splitter](std::string_view bytes) { return splitter.feed(bytes); };
  request.batch_window = collection_.batch_window;
  const Deadline expected_end(length - 30s);
  const auto response = call_api(collection_.kubeconfig, request, Deadline(length + 30s));
  if (!applied) return false;
  if (!response) return fail(response.error());
  if (!splitter.fault().empty())
    return fail({ErrorKind::invalid, "an event is malformed: " + splitter.fault()});
  // A server that shuts down ends every node's watch at once, so an early end is followed by a random wait.
  return expected_end.passed() || fail({ErrorKind::refused, "the server ended the watch"});
}

bool Watch::apply(const Json& event) {
  const std::string& type = event["type"].text();
  const Json& object = event["object"];
  if (type == "ERROR") return fail(status_error(object["code"].integer(), object));
  const std::string& uid = object["metadata"]["uid"].text();
  const std::string& resource_version = object["metadata"]["resourceVersion"].text();
  if (resource_version.empty()) return fail({ErrorKind::invalid, "an event has no resourceVersion"});
  const std::string kept = type == "ADDED" || type == "MODIFIED" ? collection_.reduce(object) : "";

  const std::lock_guard lock(mutex_);
  if (kept.empty()) {
    version_ += objects_.erase(uid);
  } else if (std::exchange(objects_[uid], kept) != kept) {
    ++version_;
  }
  if (type != "BOOKMARK") ++events_;
  resource_version_ = resource_version;
  active_at_ = boot_time_now();
  problem_.clear();
  return !stopped_ && objects_.size() <= object_limit;
}

Watch::Snapshot Watch::snapshot(std::uint64_t known_version) {
  const std::lock_guard lock(mutex_);
  Snapshot snapshot{.problem = problem_, .version = version_, .clock_offset = clock_offset_};
  if (version_ != 0 && version_ != known_version) snapshot.objects = objects_;
  return snapshot;
}

}  // namespace watchdog::kubernetes
