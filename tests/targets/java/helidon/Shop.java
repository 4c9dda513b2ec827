import io.helidon.webserver.WebServer;
import java.util.Map;
import java.util.concurrent.atomic.AtomicLong;
import java.util.logging.LogManager;

/** A Helidon server on loopback with one bug: every 50th request sleeps inside a monitor. */
class Shop extends Load {
  private final AtomicLong requests = new AtomicLong();
  private WebServer server;

  private static void lookUpPrice(Object order) throws InterruptedException {
    synchronized (order) {
      Thread.sleep(20);
    }
  }

  @Override
  void prepare() {
    LogManager.getLogManager().reset();
    server =
        WebServer.builder()
            .host("127.0.0.1")
            .port(0)
            .routing(
                routes ->
                    routes.get(
                        "/",
                        (request, response) -> {
                          if (requests.incrementAndGet() % 50 == 0) {
                            lookUpPrice(request);
                          }
                          response.send("hello");
                        }))
            .build()
            .start();
  }

  @Override
  Map<String, Number> run() {
    return Map.of("port", server.port(), "requests", requests.get());
  }
}
