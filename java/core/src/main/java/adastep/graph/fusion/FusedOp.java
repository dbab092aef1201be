package adastep.graph.fusion;

import adastep.graph.Node;
import adastep.graph.Pooling;
import adastep.graph.Tensor;
import adastep.graph.UnaryFunction;
import adastep.graph.Weights;
import adastep.graph.Window;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** An operation that a back end runs as one kernel. */
public sealed interface FusedOp extends Node
    permits FusedOp.Convolution,
        FusedOp.Linear,
        FusedOp.GroupNorm,
        FusedOp.LayerNorm,
        FusedOp.ModulatedLayerNorm,
        FusedOp.Attention,
        FusedOp.ResizeNearest,
        FusedOp.Pool,
        FusedOp.Concat,
        Elementwise {
  /** Returns the 0 or 2 constant tensors that the kernel reads. */
  default List<Weights> getParameters() {
    return List.of();
  }

  /** The channels of {@code tensor} starting at {@code offset}. */
  record ChannelView(Tensor tensor, int offset) {}

  /**
   * {@code output = convolve(input, weights) + bias + residualScale * residual}, followed by a ReLU
   * if {@code relu}.
   *
   * @param upsample whether each input pixel is first repeated 2x2; only with {@link
   *     Window#SAME_3X3}
   */
  record Convolution(
      Tensor input,
      boolean upsample,
      Window window,
      Weights weights,
      Weights bias,
      @Nullable Tensor residual,
      float residualScale,
      boolean relu,
      Tensor output)
      implements FusedOp {
    /** Returns whether this convolution is a linear layer on each pixel, with no activation. */
    public boolean isLinear() {
      return window.equals(Window.POINTWISE) && !relu;
    }

    @Override
    public List<Tensor> inputs() {
      return residual == null ? List.of(input) : List.of(input, residual);
    }

    @Override
    public List<Weights> getParameters() {
      return List.of(weights, bias);
    }
  }

  /**
   * {@code output = activation(y) * gate + residual}, where {@code y = weights input + bias} for
   * each pixel. Only a {@link FusionPattern} creates it; a plain linear layer is a {@link
   * Convolution}.
   *
   * @param isGated whether {@code y} has twice the C channels of {@code output}, which is then
   *     {@code y[c] * activation(y[C + c])}
   * @param gate a float32 tensor of one pixel; null if and only if {@code residual} is. It occurs
   *     only with the identity as {@code activation} and without {@code isGated}
   */
  record Linear(
      Tensor input,
      Weights weights,
      Weights bias,
      UnaryFunction activation,
      boolean isGated,
      @Nullable ChannelView gate,
      @Nullable Tensor residual,
      Tensor output)
      implements FusedOp {
    @Override
    public List<Tensor> inputs() {
      return gate == null || residual == null
          ? List.of(input)
          : List.of(input, residual, gate.tensor());
    }

    @Override
    public List<Weights> getParameters() {
      return List.of(weights, bias);
    }
  }

  /** The conditioning mode of a group norm. The ordinals match the enums in C. */
  enum Conditioning {
    NONE,
    /** One value for each channel, added before the statistics are computed. */
    BIAS,
    /** All channels' scales, then their shifts: {@code normalized * (1 + scale) + shift}. */
    SCALE_SHIFT
  }

  /**
   * {@code output = activation(gamma * normalize(sources) + beta)}, with conditioning.
   *
   * @param sources one or two tensors, read as if concatenated along the channels
   * @param conditioningValues a float32 tensor of one pixel, or null without conditioning
   */
  record GroupNorm(
      List<Tensor> sources,
      int groups,
      float epsilon,
      Weights gamma,
      Weights beta,
      Conditioning conditioning,
      @Nullable ChannelView conditioningValues,
      UnaryFunction activation,
      Tensor output)
      implements FusedOp {
    @Override
    public List<Tensor> inputs() {
      List<Tensor> inputs = new ArrayList<>(sources);
      if (conditioningValues != null) {
        inputs.add(conditioningValues.tensor());
      }
      return inputs;
    }

    @Override
    public List<Weights> getParameters() {
      return List.of(gamma, beta);
    }
  }

  record LayerNorm(Tensor input, float epsilon, Weights gamma, Weights beta, Tensor output)
      implements FusedOp {
    @Override
    public List<Tensor> inputs() {
      return List.of(input);
    }

    @Override
    public List<Weights> getParameters() {
      return List.of(gamma, beta);
    }
  }

  /**
   * {@code output = (gamma * normalize(input) + beta) * (1 + scale) + shift}, where {@code scale}
   * and {@code shift} are float32 tensors of one pixel.
   */
  record ModulatedLayerNorm(
      Tensor input,
      float epsilon,
      Weights gamma,
      Weights beta,
      ChannelView scale,
      ChannelView shift,
      Tensor output)
      implements FusedOp {
    @Override
    public List<Tensor> inputs() {
      return List.of(input, scale.tensor(), shift.tensor());
    }

    @Override
    public List<Weights> getParameters() {
      return List.of(gamma, beta);
    }
  }

  /** Attention that reads its operands in place, such as from one merged projection. */
  record Attention(
      ChannelView query,
      ChannelView key,
      ChannelView value,
      int heads,
      float scale,
      boolean causal,
      Tensor output)
      implements FusedOp {
    @Override
    public List<Tensor> inputs() {
      return Stream.of(query.tensor(), key.tensor(), value.tensor()).distinct().toList();
    }
  }

  record ResizeNearest(Tensor input, Tensor output) implements FusedOp {
    @Override
    public List<Tensor> inputs() {
      return List.of(input);
    }
  }

  record Pool(Tensor input, Window window, Pooling pooling, Tensor output) implements FusedOp {
    @Override
    public List<Tensor> inputs() {
      return List.of(input);
    }
  }

  /** Concatenates {@code first} and {@code second} along the channels. */
  record Concat(Tensor first, Tensor second, Tensor output) implements FusedOp {
    @Override
    public List<Tensor> inputs() {
      return List.of(first, second);
    }
  }
}
