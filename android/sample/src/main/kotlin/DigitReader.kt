package dev.serin.sample

import dev.serin.Interpreter
import dev.serin.Model

/** Reads a handwritten digit from 8 by 8 pixels, where 0 is paper and 1 is ink. */
class DigitReader(model: Model) : AutoCloseable {
    data class Reading(val digit: Int, val probability: Float)

    private val interpreter = Interpreter(model)

    fun read(pixels: FloatArray): Reading {
        interpreter.input("image").set(pixels)
        interpreter.invoke()
        val best = interpreter.output("probabilities").toFloatArray().withIndex().maxBy { it.value }
        return Reading(best.index, best.value)
    }

    override fun close() = interpreter.close()
}
