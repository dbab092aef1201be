/** The service provider interface between core and a backend. */
package adastep.spi;
