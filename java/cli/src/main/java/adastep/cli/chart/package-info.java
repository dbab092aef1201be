/**
 * Static SVG charts and self-contained HTML pages, which require no script, network access or
 * installed font. Depends on no other Adastep package.
 */
package adastep.cli.chart;
