// Fashion-MNIST (Xiao, Rasul and Vollgraf, 2017), or any other images of ten classes in the same four files.
#pragma once
#include <reel/core/tensor.h>

#include <array>
#include <string>

inline constexpr const char* kFashionFolder = "/usr/share/datasets/fashion-mnist";
inline constexpr const char* kFashionHelp = "Folder with the four IDX files, compressed or not";
inline constexpr std::array kClassNames{"T-shirt", "trouser", "pullover", "dress", "coat",
                                        "sandal",  "shirt",   "sneaker",  "bag",   "ankle boot"};
inline constexpr int64_t kClasses = kClassNames.size();

struct Dataset {
  reel::Tensor images;  ///< uint8 [count, height, width].
  reel::Tensor labels;  ///< int64 [count].
};

struct FashionMnist {
  Dataset training, test;
};

/// Throws a `std::runtime_error` that says what is wrong with the files.
FashionMnist read_fashion_mnist(const std::string& folder, reel::Device device);
