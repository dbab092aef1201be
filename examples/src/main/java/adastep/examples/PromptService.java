package adastep.examples;

import static java.nio.charset.StandardCharsets.UTF_8;

import adastep.api.Device;
import adastep.api.Model;
import adastep.data.Pictures;
import adastep.model.Condition;
import adastep.solver.Sampler;
import adastep.solver.Schedule;
import adastep.solver.Solver;
import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;

/**
 * Serves a text-to-image pipeline: {@code curl -d 'a cat' -o cat.png localhost:PORT}. Arguments:
 * model, port.
 */
public final class PromptService implements AutoCloseable {
  private static final int MAX_PROMPT_BYTES = 4096;
  private static final long SEED = 42;

  private final Device device = Device.best();
  private final Model model;
  private final Sampler sampler;
  private final HttpServer server;

  public PromptService(String modelName, int port) throws IOException {
    model = device.load(modelName);
    sampler = model.sampler(Schedule.ofDefaultLevels(model, Solver.DPMPP_2M, 12), 1);
    sampler.warmUp();
    // Without an executor, the server handles one request at a time, as one sampler requires.
    server = HttpServer.create(new InetSocketAddress(InetAddress.getLoopbackAddress(), port), 0);
    server.createContext("/", this::handleRequest);
    server.start();
  }

  public static void main(String[] args) throws IOException {
    System.out.println(
        "Listening on port " + new PromptService(args[0], Integer.parseInt(args[1])).getPort());
  }

  public int getPort() {
    return server.getAddress().getPort();
  }

  @Override
  public void close() {
    server.stop(0);
    device.close();
  }

  private void handleRequest(HttpExchange exchange) throws IOException {
    try (exchange) {
      String prompt = new String(exchange.getRequestBody().readNBytes(MAX_PROMPT_BYTES), UTF_8);
      Condition condition = Condition.ofPrompt(prompt).withNegativePrompt("blurry");
      byte[] png = Pictures.png(sampler.image(condition, SEED, 0));
      exchange.getResponseHeaders().set("Content-Type", "image/png");
      exchange
          .getResponseHeaders()
          .set("Prompt-Truncated", String.valueOf(model.isPromptTruncated(prompt)));
      exchange.sendResponseHeaders(200, png.length);
      exchange.getResponseBody().write(png);
    }
  }
}
