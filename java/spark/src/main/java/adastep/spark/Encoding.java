package adastep.spark;

/** The encoding of each sampled image. */
public enum Encoding {
  /** An 8-bit PNG file, identical to the one that {@code adastep sample} writes. */
  PNG,

  /** The float32 sample in CHW order, neither rounded nor clamped. */
  FLOAT32
}
