/** File I/O and formats: atomic writes, arrays, archives and tables. */
package adastep.io;
