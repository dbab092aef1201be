/**
 * Selects schedules by the paper's error bound, or by measuring them against a many-step teacher.
 * It accesses a model only through {@link adastep.model.ScoreModel}.
 */
package adastep.tune;
