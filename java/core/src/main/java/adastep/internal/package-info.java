/** Utilities that any package may import. */
package adastep.internal;
