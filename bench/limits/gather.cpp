// The floors under index_select_rows and index_select_columns: their bytes, moved by bare AVX-512 loops with no checks.
//
//   g++ -O2 -march=native -fopenmp bench/limits/gather.cpp -o gather && ./gather
#include <immintrin.h>
#include <sys/mman.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <random>
#include <vector>

namespace {

constexpr long kTableRows = 400000, kPicks = 65536, kRowBytes = 256, kRowsAhead = 48, kHugePage = 2 << 20;

char* on_huge_pages(long bytes) {
  bytes = (bytes / kHugePage + 1) * kHugePage;
  void* const data = std::aligned_alloc(kHugePage, bytes);
  madvise(data, bytes, MADV_HUGEPAGE);
  return static_cast<char*>(std::memset(data, 1, bytes));
}

void gather(char* out, const char* table, const std::vector<long>& picks, int threads, bool streams) {
#pragma omp parallel for num_threads(threads)
  for (long j = 0; j < kPicks; ++j) {
    for (long at = 0; at < kRowBytes; at += 64) {
      _mm_prefetch(table + picks[j + kRowsAhead] * kRowBytes + at, _MM_HINT_T0);
      const __m512i line = _mm512_load_si512(table + picks[j] * kRowBytes + at);
      auto* const to = reinterpret_cast<__m512i*>(out + j * kRowBytes + at);
      streams ? _mm512_stream_si512(to, line) : _mm512_store_si512(to, line);
    }
  }
}

// A quarter of the columns, at random, touches nearly every line. So this reads four lines for each that it writes.
void sweep(char* out, const char* table, int threads) {
  constexpr long kLinesOut = 2048 * 512 * 4 / 64;
#pragma omp parallel for num_threads(threads)
  for (long line = 0; line < kLinesOut; ++line) {
    const auto* const in = reinterpret_cast<const __m512i*>(table) + 4 * line;
    _mm512_store_si512(out + 64 * line, in[0] ^ in[1] ^ in[2] ^ in[3]);
  }
}

template <class Work>
void report(const char* name, int threads, const Work& work) {
  std::vector<double> times(501);
  for (double& time : times) {
    const auto start = std::chrono::steady_clock::now();
    work();
    time = std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
  }
  std::sort(times.begin(), times.end());
  std::printf("%-24s %d threads %6.0f µs\n", name, threads, times[times.size() / 2]);
}

}  // namespace

int main() {
  const char* const table = on_huge_pages(kTableRows * kRowBytes);
  char* const out = on_huge_pages(kPicks * kRowBytes);
  std::vector<long> picks(kPicks + kRowsAhead);
  std::generate(picks.begin(), picks.end(), [draw = std::mt19937_64()]() mutable { return draw() % kTableRows; });
  for (const int threads : {1, 2}) {
    report("rows, cached stores", threads, [&] { gather(out, table, picks, threads, false); });
    report("rows, streaming stores", threads, [&] { gather(out, table, picks, threads, true); });
    report("columns", threads, [&] { sweep(out, table, threads); });
  }
}
