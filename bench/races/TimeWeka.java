import java.io.BufferedReader;
import java.io.FileReader;
import weka.classifiers.Classifier;
import weka.core.Instances;

/** Arguments: training file, test file, class, options. Prints the best fit time, then labels. */
public class TimeWeka {
    static Instances read(String path) throws Exception {
        Instances rows = new Instances(new BufferedReader(new FileReader(path)));
        rows.setClassIndex(rows.numAttributes() - 1);
        return rows;
    }

    public static void main(String[] args) throws Exception {
        Instances train = read(args[0]), test = read(args[1]);
        Classifier model = null;
        long best = Long.MAX_VALUE;
        for (int round = 0; round < 3; round++) { // the first warms the JIT
            model = Classifier.forName(args[2], java.util.Arrays.copyOfRange(args, 3, args.length));
            long start = System.nanoTime();
            model.buildClassifier(train);
            best = Math.min(best, System.nanoTime() - start);
        }
        StringBuilder out = new StringBuilder().append(best / 1e9);
        for (int row = 0; row < test.numInstances(); row++) {
            out.append(' ').append((int) model.classifyInstance(test.instance(row)));
        }
        System.out.println(out);
    }
}
