package adastep.tune;

import java.util.List;
import java.util.function.UnaryOperator;

/**
 * The mean features of a data set. Unlike the distance from the teacher, the distance from {@code
 * mean} includes the model's approximation error.
 *
 * @param extractor maps a list of samples to one feature vector per sample
 * @param mean the mean feature vector of the data set
 */
@SuppressWarnings("ArrayRecordComponent") // Instances are never compared for equality.
public record DataFeatures(UnaryOperator<List<float[]>> extractor, double[] mean) {}
