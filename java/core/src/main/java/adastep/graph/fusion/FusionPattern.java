package adastep.graph.fusion;

/** A pattern that is fused only for a back end that requests it. */
public enum FusionPattern {
  /** {@code activation(linear(x))}, as a {@link FusedOp.Linear}. */
  LINEAR_ACTIVATION,
  /** A gated linear unit, such as GEGLU, as a {@link FusedOp.Linear}. */
  GATED_ACTIVATION,
  /** {@code linear(x) * gate + residual}, as a {@link FusedOp.Linear}. */
  GATED_RESIDUAL,
  /** {@code layerNorm(x) * (scale + 1) + shift}, as a {@link FusedOp.ModulatedLayerNorm}. */
  MODULATED_LAYER_NORM
}
