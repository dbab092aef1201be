/** Sample quality metrics: feature statistics, FID and KID. */
package adastep.quality;
