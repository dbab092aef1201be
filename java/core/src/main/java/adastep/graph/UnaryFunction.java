package adastep.graph;

/** An elementwise function. The ordinals match {@code adastep_activation} in C. */
public enum UnaryFunction {
  IDENTITY,
  SILU,
  RELU,
  /** The exact form, with erf. */
  GELU,
  MISH,
  TANH_GELU,
  /** {@code x * sigmoid(1.702 x)}. */
  QUICK_GELU,
  SIN,
  COS
}
