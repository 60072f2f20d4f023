// The GPU's kernels. calls.h says what each must do. Each queues its work on the stream of `context`.
#pragma once
#include <reel/core/calls.h>
#include <reel/cuda/context.h>

namespace reel::cuda {

void copy(Context& context, const CopyCall& call);
void fill(Context& context, const FillCall& call);
void map(Context& context, const MapCall& call);
void range(Context& context, const RangeCall& call);
void random(Context& context, const RandomCall& call);
void reduce(Context& context, const ReduceCall& call);
void scan(Context& context, const ScanCall& call);
void matmul(Context& context, const MatmulCall& call);
void softmax(Context& context, const SoftmaxCall& call);
void softmax_gradient(Context& context, const SoftmaxGradientCall& call);
void cross_entropy(Context& context, const CrossEntropyCall& call);
void cross_entropy_gradient(Context& context, const CrossEntropyGradientCall& call);
void pair_loss(Context& context, const PairLossCall& call);
void gather(Context& context, const GatherCall& call);
void scatter(Context& context, const ScatterCall& call);
void sum_bags(Context& context, const BagCall& call);
void row_dot(Context& context, const RowDotCall& call);
void check_indices(Context& context, const CheckIndicesCall& call);
int64_t count_nonzero(Context& context, const CountNonzeroCall& call);
void write_nonzero(Context& context, const WriteNonzeroCall& call);
void compact(Context& context, const CompactCall& call);
void sort(Context& context, const SortCall& call);
void top(Context& context, const TopCall& call);
void search(Context& context, const SearchCall& call);
void attention(Context& context, const AttentionCall& call);
void attention_gradient(Context& context, const AttentionGradientCall& call);
void norm(Context& context, const NormCall& call);
void norm_gradient(Context& context, const NormGradientCall& call);
void dropout(Context& context, const DropoutCall& call);
void convolution(Context& context, const ConvolutionCall& call);
void pooling(Context& context, const PoolCall& call);
void pooling_gradient(Context& context, const PoolGradientCall& call);
void sgd(Context& context, const UpdateCall<SgdSettings>& call);
void adam(Context& context, const UpdateCall<AdamSettings>& call);
void adagrad(Context& context, const UpdateCall<AdagradSettings>& call);
void rmsprop(Context& context, const UpdateCall<RmspropSettings>& call);
void squares(Context& context, const SquaresCall& call);
void scale(Context& context, const ScaleCall& call);

}  // namespace reel::cuda
