package adastep.checkpoint.hub;

import adastep.BadInputException;
import java.io.IOException;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpHeaders;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.net.http.HttpResponse.BodyHandler;
import java.net.http.HttpResponse.BodyHandlers;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Objects;
import java.util.concurrent.CancellationException;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.function.Predicate;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/**
 * The Hub's HTTP protocol for one model. An {@link IOException} is retryable. No message contains
 * the token, a URL that may be signed, or text from the server.
 */
final class HubClient implements AutoCloseable {
  private static final int MAX_REDIRECTS = 10;
  private static final int POLL_MILLIS = 100;
  private static final long INITIAL_BACKOFF_MILLIS = 250;

  /** Exceeds the Hub's rate limit window of 300 s. */
  private static final long MAX_BACKOFF_MILLIS = 360_000;

  private static final Duration CONNECT_TIMEOUT = Duration.ofSeconds(10);

  /**
   * Matches a {@code RateLimit} header with a remaining quota of 0, and captures the reset delay in
   * seconds.
   */
  private static final Pattern EXHAUSTED_LIMIT_PATTERN =
      Pattern.compile(";\\s*r\\s*=\\s*0\\s*;\\s*t\\s*=\\s*(\\d{1,9})");

  /**
   * The Hub's metadata for a path. A plain mirror returns no {@code commit} for a missing file.
   *
   * @param hash a large file's SHA-256 or a small one's Git object name; null if the file is
   *     missing
   */
  record FileMetadata(@Nullable String commit, @Nullable String hash, long size) {}

  /** Runs every {@code POLL_MILLIS} during a request, and aborts it by throwing. */
  @FunctionalInterface
  interface RequestMonitor {
    void checkProgress() throws IOException;
  }

  private static final class RetryableStatusException extends IOException {
    final long retryDelayMillis;

    RetryableStatusException(HttpResponse<?> response) {
      super("HTTP " + response.statusCode());
      HttpHeaders headers = response.headers();
      Matcher rateLimitMatcher =
          EXHAUSTED_LIMIT_PATTERN.matcher(headers.firstValue("RateLimit").orElse(""));
      String retryAfterSeconds = headers.firstValue("Retry-After").orElse("");
      if (response.statusCode() == 429 && rateLimitMatcher.find()) {
        // The header rounds down to whole seconds.
        retryDelayMillis = 1000 * (Long.parseLong(rateLimitMatcher.group(1)) + 1);
      } else {
        retryDelayMillis =
            retryAfterSeconds.matches("\\d{1,9}") ? 1000 * Long.parseLong(retryAfterSeconds) : -1;
      }
    }
  }

  /** The Hub denied access to the model. A cached copy is still usable. */
  static final class AccessException extends BadInputException {
    final int statusCode;

    AccessException(String message, int statusCode) {
      super(message);
      this.statusCode = statusCode;
    }
  }

  private final HubSettings settings;
  private final String modelId;
  private final @Nullable String token;
  private final HttpClient httpClient;

  HubClient(HubSettings settings, String modelId) {
    this.settings = settings;
    this.modelId = modelId;
    this.token = settings.readToken();
    this.httpClient =
        HttpClient.newBuilder()
            .version(HttpClient.Version.HTTP_1_1)
            .connectTimeout(CONNECT_TIMEOUT)
            .proxy(settings.proxies)
            .build();
  }

  @Override
  public void close() {
    httpClient.shutdownNow();
  }

  FileMetadata fetchMetadata(String revision, String path) throws IOException {
    HttpRequest.Builder requestBuilder =
        buildRequest(revision, path, settings.lookupTimeout)
            .method("HEAD", HttpRequest.BodyPublishers.noBody());
    // The redirect for a large file already contains its hash and size.
    HttpResponse<?> response =
        sendWithRedirects(
            requestBuilder,
            BodyHandlers.discarding(),
            headers ->
                headers.firstValue("X-Linked-Etag").isEmpty()
                    || headers.firstValue("X-Linked-Size").isEmpty(),
            () -> {});
    HttpHeaders headers = response.headers();
    String commit =
        headers
            .firstValue("X-Repo-Commit")
            .filter(commitHeader -> commitHeader.matches(HubCache.HASH_REGEX))
            .orElse(null);
    if (response.statusCode() == 404 && getErrorCode(response).matches("(EntryNotFound)?")) {
      return new FileMetadata(commit, null, 0);
    }
    requireSuccess(response);
    String hash = getHeader(headers, "X-Linked-Etag", "ETag").replaceAll("^W/|\"", "");
    String sizeText = getHeader(headers, "X-Linked-Size", "Content-Length");
    if (commit == null || !hash.matches(HubCache.HASH_REGEX) || !sizeText.matches("\\d{1,18}")) {
      throw new BadInputException(
          "%s: %s returned no commit, checksum or size for %s: is HF_ENDPOINT a model hub?"
              .formatted(modelId, settings.endpoint.getHost(), path));
    }
    return new FileMetadata(commit, hash, Long.parseLong(sizeText));
  }

  /** Requests a file starting at {@code offset}. The server may send the whole file instead. */
  void downloadFile(
      String commit,
      String path,
      long offset,
      BodyHandler<Path> bodyHandler,
      RequestMonitor monitor)
      throws IOException {
    HttpRequest.Builder requestBuilder = buildRequest(commit, path, settings.stallTimeout);
    if (offset > 0) {
      requestBuilder.header("Range", "bytes=" + offset + "-");
    }
    requireSuccess(sendWithRedirects(requestBuilder, bodyHandler, headers -> true, monitor));
  }

  /** Sleeps for the delay that the server requested, or else with exponential backoff. */
  static void sleepBeforeRetry(IOException failure, int failureCount) {
    long requestedMillis =
        failure instanceof RetryableStatusException retryableFailure
            ? retryableFailure.retryDelayMillis
            : -1;
    if (requestedMillis > 0) {
      System.getLogger("adastep")
          .log(
              System.Logger.Level.WARNING,
              "{0}: the Hub requested a retry in {1} s",
              describeFailure(failure),
              requestedMillis / 1000);
    }
    try {
      Thread.sleep(
          Math.min(
              MAX_BACKOFF_MILLIS,
              requestedMillis < 0
                  ? INITIAL_BACKOFF_MILLIS << (failureCount - 1)
                  : requestedMillis));
    } catch (InterruptedException e) {
      throw handleInterrupt();
    }
  }

  static String describeFailure(IOException failure) {
    return Objects.requireNonNullElse(failure.getMessage(), "connection failed");
  }

  private HttpRequest.Builder buildRequest(String revision, String path, Duration timeout) {
    String relativePath = modelId + "/resolve/" + revision.replace("/", "%2F") + "/" + path;
    return HttpRequest.newBuilder(settings.endpoint.resolve(relativePath))
        .header("Accept-Encoding", "identity")
        .header("User-Agent", "adastep")
        .timeout(timeout);
  }

  /** Follows redirects manually, so that the token is sent only to the endpoint's origin. */
  private HttpResponse<?> sendWithRedirects(
      HttpRequest.Builder requestBuilder,
      BodyHandler<?> bodyHandler,
      Predicate<HttpHeaders> shouldFollowRedirect,
      RequestMonitor monitor)
      throws IOException {
    URI uri = requestBuilder.build().uri();
    for (int redirectCount = 0; redirectCount <= MAX_REDIRECTS; redirectCount++) {
      HttpRequest.Builder nextRequest = requestBuilder.copy().uri(uri);
      if (token != null && isEndpoint(uri)) {
        nextRequest.header("Authorization", "Bearer " + token);
      }
      settings
          .proxies
          .findAuthorization(uri)
          .ifPresent(value -> nextRequest.header("Proxy-Authorization", value));
      HttpResponse<?> response = sendRequest(nextRequest.build(), bodyHandler, monitor);
      if (response.statusCode() / 100 != 3 || !shouldFollowRedirect.test(response.headers())) {
        return response;
      }
      uri = resolveRedirect(uri, response);
    }
    throw new IOException("more than " + MAX_REDIRECTS + " redirects");
  }

  private static URI resolveRedirect(URI source, HttpResponse<?> response) throws IOException {
    try {
      URI target = source.resolve(response.headers().firstValue("Location").orElse(""));
      return HttpRequest.newBuilder(target).build().uri();
    } catch (IllegalArgumentException e) {
      throw new IOException("the redirect has an invalid Location header");
    }
  }

  private boolean isEndpoint(URI uri) {
    return settings.endpoint.getScheme().equalsIgnoreCase(uri.getScheme())
        && settings.endpoint.getHost().equalsIgnoreCase(uri.getHost())
        && settings.endpoint.getPort() == uri.getPort();
  }

  /**
   * Runs a blocking {@code send} on a dedicated thread. The future of {@code sendAsync} completes
   * on the common pool, and would deadlock if the application blocks all workers of that pool.
   */
  private <T> HttpResponse<T> sendRequest(
      HttpRequest request, BodyHandler<T> bodyHandler, RequestMonitor monitor) throws IOException {
    try (ExecutorService executor = Executors.newVirtualThreadPerTaskExecutor()) {
      return awaitResponse(executor.submit(() -> httpClient.send(request, bodyHandler)), monitor);
    }
  }

  private static <T> T awaitResponse(Future<T> responseFuture, RequestMonitor monitor)
      throws IOException {
    try {
      while (true) {
        try {
          return responseFuture.get(POLL_MILLIS, TimeUnit.MILLISECONDS);
        } catch (TimeoutException _) {
          monitor.checkProgress();
        }
      }
    } catch (ExecutionException e) {
      throw e.getCause() instanceof IOException cause
          ? cause
          : new IOException("invalid response", e);
    } catch (InterruptedException e) {
      throw handleInterrupt();
    } finally {
      responseFuture.cancel(true);
    }
  }

  private void requireSuccess(HttpResponse<?> response) throws IOException {
    int statusCode = response.statusCode();
    if (statusCode >= 500 || statusCode == 408 || statusCode == 429) {
      throw new RetryableStatusException(response);
    }
    if (statusCode == 407) {
      throw new IOException("the proxy requires a valid user and password (HTTP 407)");
    }
    if (statusCode >= 400) {
      String tokenRemedy =
          settings.isTokenDisabled()
              ? "HF_TOKEN (unset HF_HUB_DISABLE_IMPLICIT_TOKEN)"
              : "HF_TOKEN";
      String cause =
          switch (getErrorCode(response)) {
            case "RevisionNotFound" -> "has no such revision of the model";
            case "EgressLimitReached" ->
                "reports that the account has reached its download (egress) limit";
            case "GatedRepo" ->
                "hosts it as a gated model: accept its terms there, and set " + tokenRemedy;
            default -> "has no such model, or requires a valid " + tokenRemedy;
          };
      String message =
          "%s: not a local directory, and %s %s (HTTP %d)"
              .formatted(modelId, settings.endpoint.getHost(), cause, statusCode);
      throw getErrorCode(response).equals("RevisionNotFound")
          ? new BadInputException(message)
          : new AccessException(message, statusCode);
    }
  }

  private static String getErrorCode(HttpResponse<?> response) {
    return response.headers().firstValue("X-Error-Code").orElse("");
  }

  private static String getHeader(HttpHeaders headers, String name, String fallbackName) {
    return headers.firstValue(name).or(() -> headers.firstValue(fallbackName)).orElse("");
  }

  private static CancellationException handleInterrupt() {
    Thread.currentThread().interrupt();
    return new CancellationException("the download was interrupted");
  }
}
