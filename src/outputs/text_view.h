#pragma once

#include "base/json.h"

// The text forms of what json_view.h makes.
namespace watchdog {

using Table = std::vector<std::vector<std::string>>;

// Aligns the columns, makes every cell printable, and gives words such as "critical" their colour.
std::string table_text(Table table, bool colour);

std::string report_text(const Json& report, bool colour);
std::string status_text(const Json& status, bool colour);
std::string incidents_text(const Json& incidents, bool colour);
std::string timeline_text(const Json& incident, bool colour);

// One line of at most 80 bytes, which is all that node-problem-detector keeps.
std::string npd_line(const Json& report);

}  // namespace watchdog
