/** Building blocks that network architectures share. */
package adastep.nn;
