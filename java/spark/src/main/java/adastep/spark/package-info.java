/**
 * Distributes sampling and loss profiling over an Apache Spark cluster by image index range. The
 * entry point is {@link adastep.spark.SparkModel}.
 */
package adastep.spark;
