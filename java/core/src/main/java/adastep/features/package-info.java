/** The image networks whose features FID and KID compare, as graphs for any back end. */
package adastep.features;
