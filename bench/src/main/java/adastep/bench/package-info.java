/** JMH benchmarks, which {@code bench/peers/compare.py} compares with other libraries. */
package adastep.bench;
