/** Exceptions, progress reporting and resource lifetimes, which all other packages use. */
package adastep;
