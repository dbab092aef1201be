/** Resumable jobs, their manifests and their arguments. */
package adastep.job;
