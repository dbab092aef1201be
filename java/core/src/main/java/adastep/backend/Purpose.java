package adastep.backend;

/**
 * Selects an independent noise stream. The ordinal is part of the Philox counter, so the order of
 * the constants must not change.
 */
public enum Purpose {
  /** A sample's initial state. */
  START,
  /** The noise that a stochastic solver adds in a step. */
  STEP,
  /** The noise that corrupts an image for the DAE loss. */
  DAE,
  /** The noise of {@link Kernels#simulatePath}, indexed by row. */
  PATH
}
