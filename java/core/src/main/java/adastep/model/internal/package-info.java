/** Hashing, indexing and image conversion of conditions. */
package adastep.model.internal;
