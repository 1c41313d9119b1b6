import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Paths;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.io.IntWritable;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.mapreduce.Cluster;
import org.apache.hadoop.mapreduce.Job;
import org.apache.hadoop.mapreduce.lib.input.FileInputFormat;
import org.apache.hadoop.mapreduce.lib.map.TokenCounterMapper;
import org.apache.hadoop.mapreduce.lib.output.FileOutputFormat;
import org.apache.hadoop.mapreduce.lib.reduce.IntSumReducer;

/**
 * A MapReduce word count. Arguments: GATE INPUT OUTPUT. Every mapper leaves a mark in the folder
 * GATE, then waits until GATE/open exists, so that a test can act while the job is under way.
 * It is also compiled for Java 8, against earlier releases.
 */
public final class WordCount {
  private static final String GATE = "conformance.gate";

  private WordCount() {}

  public static final class GatedMapper extends TokenCounterMapper {
    @Override
    protected void setup(Context context) throws IOException, InterruptedException {
      java.nio.file.Path gate = Paths.get(context.getConfiguration().get(GATE));
      Files.write(gate.resolve("task-" + context.getTaskAttemptID()), new byte[0]);
      while (!Files.exists(gate.resolve("open"))) {
        context.progress();
        Thread.sleep(100);
      }
    }
  }

  public static void main(String[] args) throws Exception {
    Job job = Job.getInstance();
    job.setJobName("word count");
    job.getConfiguration().set(GATE, args[0]);
    job.setMapperClass(GatedMapper.class);
    job.setReducerClass(IntSumReducer.class);
    job.setOutputKeyClass(Text.class);
    job.setOutputValueClass(IntWritable.class);
    FileInputFormat.addInputPath(job, new Path(args[1]));
    FileOutputFormat.setOutputPath(job, new Path(args[2]));
    job.submit();

    // There is no history server. The master needs its address; a client without one does not call it.
    Configuration follower = new Configuration();
    follower.set("mapreduce.jobhistory.address", "");
    System.exit(new Cluster(follower).getJob(job.getJobID()).waitForCompletion(false) ? 0 : 1);
  }
}
