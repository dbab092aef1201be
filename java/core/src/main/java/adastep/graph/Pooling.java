package adastep.graph;

/** The reduction of a pooling window. The ordinals match {@code adastep_pooling} in C. */
public enum Pooling {
  MAX,
  /** The mean, in which padding counts as zeros. */
  MEAN,
  /** The mean of the pixels that are not padding. */
  MEAN_INSIDE
}
