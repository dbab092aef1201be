/** Readers of data sets and noise files. */
package adastep.data.source;
