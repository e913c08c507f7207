// Reads the tuning table of ops/matmul/cuda/table.py: JSON Lines, one tuned problem a line.
#include <cctype>
#include <fstream>
#include <map>
#include <utility>
#include <vector>

#include "cpp/cuda/choice.h"
#include "cpp/environment.h"
#include "cpp/warn.h"

namespace speedtrap::api::gpu {
namespace {

// The scalars of a line as text, by paths such as "plan.tiling.m".
using Fields = std::map<std::string, std::string>;

// Empty for a line that was cut short.
Fields flatten(const std::string& line) {
  Fields fields;
  std::vector<std::string> open;
  std::string key, word;
  for (size_t i = 0; i < line.size(); ++i) {
    const char c = line[i];
    if (c == '"') {
      while (++i < line.size() && line[i] != '"') word += line[i += line[i] == '\\'];
    } else if (c == '{') {
      open.push_back(open.empty() ? "" : key + ".");
      key.clear();
    } else if (open.empty()) {
      continue;
    } else if (c == ':') {
      key = open.back() + std::exchange(word, "");
    } else if (c == ',' || c == '}') {
      if (!key.empty()) fields[key] = word;
      key.clear(), word.clear();
      if (c == '}') open.pop_back();
    } else if (!std::isspace(static_cast<unsigned char>(c))) {
      word += c;
    }
  }
  return open.empty() ? fields : Fields{};
}

// The card and the problem, less the fields that are false or "none": a table may leave those out.
Fields key_of(const Fields& line) {
  Fields key;
  for (const auto& [path, text] : line)
    if ((path == "card" || path.rfind("problem.", 0) == 0) && text != "false" && text != "none")
      key[path] = text;
  return key;
}

planner::Plan plan_of(Fields line) {
  const auto number = [&](const std::string& name, int64_t& field) {
    const auto found = line.find("plan." + name);
    if (found == line.end()) return;
    const std::string& text = found->second;
    if (text.empty() || text.size() > 5 || text.find_first_not_of("0123456789") != text.npos)
      throw std::invalid_argument("damaged entry (" + name + " is not a small whole number)");
    field = std::stoi(text);
  };
  planner::Plan plan{};
  planner::Tiling& t = plan.tiling;
  line["plan.tiling.schedule"].copy(t.schedule.text, sizeof t.schedule.text - 1);
  number("tiling.m", t.m), number("tiling.n", t.n), number("tiling.consumers", t.consumers);
  number("tiling.cluster_m", t.cluster_m), number("tiling.cluster_n", t.cluster_n);
  t.swapped = line["plan.tiling.swapped"] == "true";
  t.stream_k = line["plan.tiling.relayed"] == "true";
  number("splits", plan.splits), number("band", plan.band);
  number("stages", plan.stages), number("hints", plan.hints);
  return plan;
}

// A later line overrides an earlier. A bad table costs its speed, not the user's program.
std::map<Fields, planner::Plan> read_table() {
  const std::string path =
      user_path("SPEEDTRAP_TUNING", "XDG_CONFIG_HOME", ".config", "speedtrap/tuning.jsonl");
  std::ifstream file(path);
  std::map<Fields, planner::Plan> table;
  int number = 1;
  try {
    for (std::string text; std::getline(file, text); ++number) {
      Fields line = flatten(text);
      if (line.empty()) continue;
      if (line["tuning_format"] != "1") throw std::invalid_argument("not tuning data of format 1");
      table.insert_or_assign(key_of(line), plan_of(line));
    }
  } catch (const std::invalid_argument& error) {
    warn("the tuning table is ignored: " + path + ", line " + std::to_string(number) + ": " +
         error.what());
    return {};
  }
  return table;
}

}  // namespace

std::optional<planner::Plan> tuned_plan(const std::string& card, const planner::Problem& p) {
  static const auto table = read_table();
  if (table.empty()) return std::nullopt;
  const auto flag = [](bool value) { return value ? "true" : "false"; };
  const auto found = table.find(key_of({{"card", card},
                                        {"problem.m", std::to_string(p.m)},
                                        {"problem.n", std::to_string(p.n)},
                                        {"problem.k", std::to_string(p.k)},
                                        {"problem.batch", std::to_string(p.batch)},
                                        {"problem.dtype", p.dtype.text},
                                        {"problem.out", p.out.text},
                                        {"problem.a_order", p.a_order.text},
                                        {"problem.b_order", p.b_order.text},
                                        {"problem.fusion", p.fusion.text},
                                        {"problem.aligned_c", flag(p.aligned_c)},
                                        {"problem.straddling_a", flag(p.straddling_a)},
                                        {"problem.straddling_b", flag(p.straddling_b)}}));
  return found == table.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace speedtrap::api::gpu
