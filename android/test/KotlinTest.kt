import dev.serin.Fixtures
import dev.serin.Interpreter
import dev.serin.Model
import dev.serin.sample.DigitReader
import org.junit.Assert.assertArrayEquals
import org.junit.Assert.assertEquals
import org.junit.Test

/** Runs the sample, and the functions of docs/android.md. */
class KotlinTest {
    private fun <T> withModel(name: String, body: (Model) -> T) = Model.fromFile(Fixtures.file(name)).use(body)

    @Test
    fun theSampleReadsADigit() = withModel("digits") { model ->
        DigitReader(model).use { assertEquals(7, it.read(Fixtures.seven()).digit) }
    }

    @Test
    fun theGuideRuns() {
        assertEquals(7, withModel("digits") { readDigit(it, Fixtures.seven()) })
        assertEquals(6f, withModel("counter") { Interpreter(it).use(::addTwice) })
        withModel("custom", ::withScale).use {
            it.input(0).set(floatArrayOf(1f, 2f))
            it.invoke()
            assertArrayEquals(floatArrayOf(3f, 6f), it.output(0).toFloatArray(), 0f)
        }
    }
}
