#pragma once

#include "engine/key.h"

namespace watchdog::metrics {

inline constexpr Key listen_key =
    text_key("Metrics", "Listen", KeyKind::text, "",
             "Where to serve /metrics: an IP address or localhost, and a port, as in 127.0.0.1:9781. With no "
             "address, as in :9781, every interface. Empty is off.");
inline constexpr Key textfile_key = text_key("Metrics", "Textfile", KeyKind::path, "",
                                             "A file to keep up to date for node_exporter's textfile "
                                             "collector. Its name ends in .prom. Empty is off.");
inline constexpr Key period_key{
    .section = "Metrics",
    .name = "PeriodSec",
    .kind = KeyKind::duration,
    .number = Duration(10s).count(),
    .min = Duration(1s).count(),
    .max = Duration(1min).count(),
    .help = "How often the figures are renewed. A new finding or action renews them at once."};

}  // namespace watchdog::metrics
