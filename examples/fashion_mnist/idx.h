// Reads the IDX files in which MNIST and its relatives are published.
#pragma once
#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

struct IdxArray {
  std::vector<int64_t> shape;
  std::vector<uint8_t> values;
};

/// Reads the array of bytes with `rank` axes that `folder` holds under `stem`, such as "train-images", with or without
/// gzip. Throws a `std::runtime_error` that names the file and what is wrong with it.
IdxArray read_idx(const std::filesystem::path& folder, const std::string& stem, int rank);
