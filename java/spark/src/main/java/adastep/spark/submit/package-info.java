/**
 * The commands that {@code spark-submit} runs. They use {@code adastep.spark}, and share flags with
 * {@code adastep.cli}.
 */
package adastep.spark.submit;
