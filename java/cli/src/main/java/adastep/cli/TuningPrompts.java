package adastep.cli;

import java.util.List;

/** The prompts over which {@code tune} runs a text model if none is given. */
final class TuningPrompts {
  /** They vary in subject, style, lighting and length, so that the schedule suits any prompt. */
  static final List<String> DEFAULT_PROMPTS =
      """
      a portrait photograph of an old fisherman, soft window light
      a red fox running through fresh snow
      an oil painting of a harbor at sunrise
      a bowl of ramen on a wooden table, top view
      a city street at night in the rain, neon reflections
      a pencil sketch of a steam locomotive
      a close-up of a bee on a lavender flower
      a modern kitchen with white cabinets and a marble counter
      a watercolor of a mountain village in autumn
      an astronaut floating above the Earth
      two children flying a kite on a beach
      a flat vector logo of an owl on a white background
      a dense rainforest with a waterfall and morning mist
      a studio photograph of a leather shoe
      a dragon perched on a castle tower, fantasy concept art, dramatic lighting
      a black and white photograph of a crowded railway station
      a tabby cat asleep on a stack of books
      an aerial view of farmland and a winding river
      an anime drawing of a girl with an umbrella
      a vintage blue car parked in the desert
      a stained glass window with geometric patterns
      a woman in a yellow coat laughing, shallow depth of field
      a coral reef with tropical fish
      an isometric 3D render of a small bakery
      the Milky Way over a frozen lake
      a still life of pears and a copper jug, dark background
      a soccer player kicking a ball in a full stadium
      a Gothic cathedral interior, wide angle
      pixel art of a robot watering plants
      a lighthouse
      a herd of elephants crossing a dusty plain at sunset
      an abstract composition of overlapping translucent circles
      """
          .lines()
          .toList();

  private TuningPrompts() {}
}
