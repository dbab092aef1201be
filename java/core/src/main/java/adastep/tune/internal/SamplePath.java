package adastep.tune.internal;

import java.util.List;

/**
 * The trajectory of one sample. Both lists are empty if it was not traced.
 *
 * @param states an {@link ElementSubsample} of the state at each model call, and of the final
 *     sample
 * @param predictions a subsample of the clipped prediction of each model call
 */
@SuppressWarnings("ArrayRecordComponent") // Instances are never compared for equality.
record SamplePath(List<float[]> states, List<float[]> predictions, float[] sample) {}
