import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.util.UUID;
import org.apache.flink.api.common.functions.MapFunction;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;

/**
 * A Flink job that adds the numbers up to 1,000. Argument: GATE. Each start of its task leaves a mark
 * with its container's id in the folder GATE, and waits until GATE/open exists. The sum goes there too.
 */
public final class FlinkSum implements MapFunction<Long, Long> {
  private static final long serialVersionUID = 1;
  private static final long LAST = 1000;

  private final String gate;
  private long sum;

  private FlinkSum(String gate) {
    this.gate = gate;
  }

  @Override
  public Long map(Long number) throws Exception {
    if (number == 1) {
      write("task-" + UUID.randomUUID(), System.getenv("CONTAINER_ID"));
      while (!Files.exists(Paths.get(gate, "open"))) {
        Thread.sleep(100);
      }
    }
    sum += number;
    if (number == LAST) {
      write("sum", Long.toString(sum));
    }
    return sum;
  }

  private void write(String name, String text) throws Exception {
    Path draft = Files.createTempFile(Paths.get(gate), ".", "");
    Files.move(Files.write(draft, text.getBytes(StandardCharsets.UTF_8)), Paths.get(gate, name));
  }

  public static void main(String[] args) throws Exception {
    StreamExecutionEnvironment flink = StreamExecutionEnvironment.getExecutionEnvironment();
    flink.fromSequence(1, LAST).map(new FlinkSum(args[0]));
    flink.execute("sum");
  }
}
