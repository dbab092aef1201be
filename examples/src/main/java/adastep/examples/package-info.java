/** Short programs that use Adastep as a library. They import only its public API. */
package adastep.examples;
