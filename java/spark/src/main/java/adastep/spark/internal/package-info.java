/** Classes that are public only because Spark instantiates them. They are not part of the API. */
package adastep.spark.internal;
