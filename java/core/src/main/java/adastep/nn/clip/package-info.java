/** The graph of CLIP's text encoder. */
package adastep.nn.clip;
