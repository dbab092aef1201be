/**
 * Target distributions with exact scores, for testing samplers and schedules against closed forms.
 */
package adastep.analytic;
