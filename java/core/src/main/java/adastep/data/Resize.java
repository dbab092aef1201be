package adastep.data;

/** The filter that resizes an 8-bit image to a feature network's input size. It affects the FID. */
public enum Resize {
  /** PIL's antialiased bilinear filter on the shorter side, in 8 bits, and then a centre crop. */
  PIL("PIL's bilinear resize and a centre crop"),
  /** {@code torch.nn.functional.interpolate}: no antialiasing, no rounding and no crop. */
  PYTORCH("PyTorch's bilinear resize");

  private final String description;

  Resize(String description) {
    this.description = description;
  }

  @Override
  public String toString() {
    return description;
  }
}
