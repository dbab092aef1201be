/** Combines a network and its scheduler config into a {@code ScoreModel}. */
package adastep.pipeline;
