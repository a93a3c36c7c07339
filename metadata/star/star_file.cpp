#include "metadata/star/star_file.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "metadata/xmipp/legacy_text.hpp"
#include "recfourier/core/error.hpp"
#include "recfourier/core/parallel.hpp"
#include "recfourier/core/text.hpp"
#include "recfourier/metadata/projection_set.hpp"

namespace recfourier::metadata {
namespace {

constexpr std::uint64_t kChunkBytes = 256 << 10;      // Stays in a core's cache.
constexpr std::size_t kMaxKeywordLines = 20'000'000;  // Trajectories take five for each particle.

enum class LineKind { empty, keyword, row };

bool same_letters(std::string_view a, std::string_view b) {
  return std::ranges::equal(a, b, {}, lower_letter, lower_letter);
}

/// Calls visit(line) for each line of `text`, without its LF.
template <class Visit>
void for_each_line(std::string_view text, Visit&& visit) {
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find('\n'));
    visit(line);
    text.remove_prefix(std::min(text.size(), line.size() + 1));
  }
}

LineKind classify(std::string_view line) {
  std::size_t at = 0;
  while (at < line.size() && static_cast<unsigned char>(line[at]) <= ' ') ++at;
  line.remove_prefix(at);
  if (line.empty() || line[0] == '#' || line[0] == ';') return LineKind::empty;
  if (line[0] == '_') return LineKind::keyword;
  if (line.size() < 5 || line[4] != '_') return LineKind::row;
  // A row can start with a path such as data_1/a.spi, so the words after the first decide.
  std::vector<std::string_view> words;
  split_fields(line, words);
  if (words.empty()) return LineKind::row;
  const bool opens_block = same_letters(line.substr(0, 5), "data_") && words.size() == 1;
  return opens_block || same_letters(words[0], "loop_") ? LineKind::keyword : LineKind::row;
}

/// A line with a keyword or label, a run of rows, or a fault. Lines count from the start of the chunk.
struct Piece {
  RowRun run{};
  std::string keywords{};
  std::string fault{};
};

struct Chunk {
  std::vector<Piece> pieces;
  std::size_t line_count = 0;
};

/// The lines that start in one chunk, whole, and their offset in the source. The last may be cut if it is too long.
std::pair<std::string_view, std::uint64_t> read_lines(const Source& source, std::size_t chunk, std::string& buffer) {
  const std::uint64_t begin = chunk == 0 ? 0 : chunk * kChunkBytes - 1;
  const std::size_t own_bytes = std::min(source.size(), (chunk + 1) * kChunkBytes) - begin;
  std::size_t end = std::string::npos;
  std::string_view text;
  for (const std::size_t extra : {std::size_t{4096}, kMaxLineBytes + 2}) {
    const std::size_t bytes = std::min<std::uint64_t>(own_bytes + extra, source.size() - begin);
    if (buffer.size() < bytes) buffer.resize(bytes);
    source.read(begin, std::span(buffer).first(bytes));
    text = std::string_view(buffer).substr(0, bytes);
    end = text.find('\n', own_bytes - 1);
    if (end != std::string::npos) break;
  }
  if (end != std::string::npos) text = text.substr(0, end + 1);
  const std::size_t start = chunk == 0 ? 0 : std::min(text.find('\n'), text.size() - 1) + 1;
  return {text.substr(start), begin + start};
}

Chunk scan_chunk(const Source& source, std::size_t index, std::string& buffer) {
  const auto lines = read_lines(source, index, buffer);
  const std::string_view text = lines.first;
  const std::size_t first_zero = text.find('\0');
  Chunk chunk;
  std::vector<Piece>& pieces = chunk.pieces;
  for_each_line(text, [&](std::string_view line) {
    const std::size_t at = line.data() - text.data();
    const RowRun here{lines.second + at, lines.second + at + line.size(), chunk.line_count++};
    if (!pieces.empty() && !pieces.back().fault.empty()) return;
    if (first_zero < at + line.size())
      return pieces.push_back({here, {}, "it holds zero bytes, so the file is damaged"});
    if (line.size() > kMaxLineBytes) {
      return pieces.push_back({here, {}, fmt::format("it is longer than the limit of {} bytes", kMaxLineBytes)});
    }
    const LineKind kind = classify(line);
    if (kind == LineKind::keyword) pieces.push_back({here, std::string(line)});
    if (kind != LineKind::row) return;
    if (pieces.empty() || pieces.back().run.row_count == 0) pieces.push_back({here});
    pieces.back().run.end = here.end;
    ++pieces.back().run.row_count;
  });
  return chunk;
}

/// Puts the pieces together, in the file's order.
class BlockBuilder {
 public:
  explicit BlockBuilder(const std::string& file) : file_(file) {}

  void add(Piece piece, std::size_t chunk_first_line) {
    line_ = piece.run.first_line += chunk_first_line;
    if (!piece.fault.empty()) fail(piece.fault);
    if (piece.run.row_count > 0) return add_rows(piece.run);
    if (++keyword_lines_ > kMaxKeywordLines) fail(fmt::format("more than {} labels and blocks", kMaxKeywordLines));
    if (!split_fields(piece.keywords, words_)) fail("a quote is not closed");
    if (words_[0][0] != '_') open_block();
    if (blocks.empty()) blocks.push_back({.line = line_});
    if (blocks.back().line == line_) blocks.back().begin = piece.run.begin;
    blocks.back().end = piece.run.end;
    add_labels(blocks.back());
  }

  std::vector<Block> blocks;

 private:
  [[noreturn]] void fail(std::string_view reason) const {
    throw Error(fmt::format("{}, line {}: {}", file_, line_, reason));
  }

  void open_block() {
    if (!same_letters(words_[0], "loop_")) {
      blocks.push_back({std::string(words_[0].substr(5)), line_});
    } else {
      if (blocks.empty() || !blocks.back().labels.empty()) {
        blocks.push_back({blocks.empty() ? "" : blocks.back().name, line_});
      }
      blocks.back().is_loop = true;
    }
    words_.erase(words_.begin());
  }

  void add_labels(Block& block) {
    if (words_.empty()) return;
    if (block.is_loop) {
      if (block.row_count > 0) fail(fmt::format("the label {} comes after the loop's rows", quote(words_[0])));
      for (const std::string_view word : words_) {
        if (word.starts_with('_')) block.labels.emplace_back(word.substr(1));
      }
    } else {
      block.labels.emplace_back(words_[0].substr(1));
      block.values.emplace_back(words_.size() > 1 ? words_[1] : "");
      block.row_count = 1;
    }
    if (block.labels.size() > kMaxColumns) fail(fmt::format("more than the limit of {} columns", kMaxColumns));
  }

  void add_rows(RowRun run) {
    if (blocks.empty()) return;  // A title.
    Block& block = blocks.back();
    if (!block.is_loop || block.labels.empty()) fail("this text belongs to no loop_ with labels");
    run.first_row = block.row_count;
    block.row_count += run.row_count;
    block.runs.push_back(run);
    block.end = run.end;
  }

  const std::string& file_;
  std::size_t line_ = 0;
  std::size_t keyword_lines_ = 0;
  std::vector<std::string_view> words_;
};

void refuse_binary(const Source& text) {
  const std::string& name = text.name();
  const std::string head = text.excerpt(0, 1024);
  if (head.starts_with("\x1f\x8b")) throw Error(name + " is compressed with gzip: unpack it first");
  if (head.starts_with("SQLite format")) {
    throw Error(name + " is an SQLite database: export its particles as an .xmd or STAR table");
  }
  if (head.find('\0') != std::string::npos) {
    throw Error(name + " is not a table but a binary file, or UTF-16 without a byte-order mark. A stack of images " +
                "has no poses: give the .xmd, STAR or .cs table that goes with it");
  }
}

Source star_text(Source source) {
  Source text = std::move(source).as_text();
  refuse_binary(text);
  if (std::optional<std::string> star = legacy_as_star(text)) return {text.name(), std::move(*star)};
  return text;
}

/// Aligned so that two workers never write to one cache line.
struct alignas(128) RowWorker {
  std::string buffer;
  Record record;
  RowsRead read;

  void split(std::string_view line, std::size_t label_count) {
    record.problem.clear();
    record.whole_line = line;
    if (!split_fields(line, record.fields)) record.fail("a quote is not closed");
    if (record.fields.size() < label_count) {
      record.fail(fmt::format("it has {} fields, and the table has {} labels", record.fields.size(), label_count));
    }
    if (!record.problem.empty()) record.fields.assign(label_count, {});
    if (record.fields.size() > label_count && read.long_rows++ == 0) read.first_long_line = record.line;
  }
};

RowsRead combine(const std::string& file, const std::vector<RowWorker>& workers) {
  RowsRead all;
  Separators seen;
  for (const RowWorker& worker : workers) {
    if (worker.read.long_rows > 0 && (all.long_rows == 0 || worker.read.first_long_line < all.first_long_line)) {
      all.first_long_line = worker.read.first_long_line;
    }
    all.long_rows += worker.read.long_rows;
    const Separators& own = worker.record.separators;
    seen.point = seen.point || own.point;
    seen.sure_comma = seen.sure_comma || own.sure_comma;
    if (!own.first_comma.empty() && (seen.first_comma.empty() || own.first_comma_line < seen.first_comma_line)) {
      seen.first_comma = own.first_comma;
      seen.first_comma_line = own.first_comma_line;
    }
  }
  all.decimal_commas = !seen.first_comma.empty();
  if (all.decimal_commas && (seen.point || !seen.sure_comma)) {
    throw Error(fmt::format(
        "{}, line {}: {}, {}: write numbers with a decimal point and no comma", file, seen.first_comma_line,
        seen.first_comma,
        seen.point ? "though other numbers have a decimal point" : "where the comma could mark decimals or thousands"));
  }
  return all;
}

}  // namespace

Column Block::find(std::initializer_list<std::string_view> names) const {
  for (const std::string_view wanted : names) {
    const auto matches = [wanted](const std::string& label) { return same_letters(label, wanted); };
    const auto found = std::ranges::find_if(labels, matches);
    if (found == labels.end()) continue;
    if (std::any_of(found + 1, labels.end(), matches)) {
      throw Error(fmt::format("the block on line {} has the label {} twice", line, *found));
    }
    return {static_cast<int>(found - labels.begin()), *found};
  }
  return {};
}

StarFile::StarFile(Source source, int threads, std::size_t first_line) : source_(star_text(std::move(source))) {
  // A round at a time, so that a huge file that is no table is refused at its start.
  constexpr std::size_t kChunksPerRound = 256;
  const std::size_t chunk_count = (source_.size() + kChunkBytes - 1) / kChunkBytes;
  std::vector<std::string> buffers(threads);
  BlockBuilder builder(name());
  std::size_t line = first_line;
  for (std::size_t first = 0; first < chunk_count; first += kChunksPerRound) {
    std::vector<Chunk> chunks(std::min(kChunksPerRound, chunk_count - first));
    parallel_for(chunks.size(), threads,
                 [&](std::size_t i, int worker) { chunks[i] = scan_chunk(source_, first + i, buffers[worker]); });
    for (Chunk& chunk : chunks) {
      for (Piece& piece : chunk.pieces) builder.add(std::move(piece), line);
      line += chunk.line_count;
    }
  }
  blocks_ = std::move(builder.blocks);
}

RowsRead StarFile::read_rows(const Block& block, int threads, const std::function<void(int, Record&)>& visit) const {
  std::vector<RowWorker> workers(threads);
  if (!block.values.empty()) {
    workers[0].record.fields.assign(block.values.begin(), block.values.end());
    workers[0].record.line = block.line;
    visit(0, workers[0].record);
  }
  parallel_for(block.runs.size(), threads, [&](std::size_t i, int index) {
    const RowRun& run = block.runs[i];
    RowWorker& worker = workers[index];
    Record& record = worker.record;
    worker.buffer.resize(run.end - run.begin);
    source_.read(run.begin, worker.buffer);
    record.line = run.first_line;
    record.row = run.first_row;
    const std::size_t end_row = run.first_row + run.row_count;
    for_each_line(worker.buffer, [&](std::string_view line) {
      if (classify(line) == LineKind::row) {
        worker.split(line, block.labels.size());
        if (record.row < end_row) visit(index, record);
        ++record.row;
      }
      ++record.line;
    });
    if (record.row != end_row) throw Error(name() + " changed while it was being read");
  });
  return combine(name(), workers);
}

}  // namespace recfourier::metadata
