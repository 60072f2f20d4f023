// The CPU's kernels. calls.h says what each must do.
#pragma once
#include <reel/core/calls.h>

namespace reel::cpu {

void copy(const CopyCall& call);
void fill(const FillCall& call);
void map(const MapCall& call);
void range(const RangeCall& call);
void random(const RandomCall& call);
void reduce(const ReduceCall& call);
void scan(const ScanCall& call);
void matmul(const MatmulCall& call);
void softmax(const SoftmaxCall& call);
void softmax_gradient(const SoftmaxGradientCall& call);
void cross_entropy(const CrossEntropyCall& call);
void cross_entropy_gradient(const CrossEntropyGradientCall& call);
void pair_loss(const PairLossCall& call);
void gather(const GatherCall& call);
void scatter(const ScatterCall& call);
void bag(const BagCall& call);
void row_dot(const RowDotCall& call);
void check_indices(const CheckIndicesCall& call);
int64_t count_nonzero(const CountNonzeroCall& call);
void write_nonzero(const WriteNonzeroCall& call);
void compact(const CompactCall& call);
void sort(const SortCall& call);
void top(const TopCall& call);
void search(const SearchCall& call);
void attention(const AttentionCall& call);
void attention_gradient(const AttentionGradientCall& call);
void norm(const NormCall& call);
void norm_gradient(const NormGradientCall& call);
void dropout(const DropoutCall& call);
void convolution(const ConvolutionCall& call);
void pooling(const PoolCall& call);
void pooling_gradient(const PoolGradientCall& call);
void sgd(const UpdateCall<SgdSettings>& call);
void adam(const UpdateCall<AdamSettings>& call);
void adagrad(const UpdateCall<AdagradSettings>& call);
void rmsprop(const UpdateCall<RmspropSettings>& call);
void squares(const SquaresCall& call);
void scale(const ScaleCall& call);

}  // namespace reel::cpu
