package dev.serin.sample

import android.app.Activity
import android.os.Bundle
import android.view.Gravity
import android.widget.CheckBox
import android.widget.GridLayout
import android.widget.LinearLayout
import android.widget.TextView
import dev.serin.Model

/** A grid to draw a digit on, and what the model makes of it. */
class MainActivity : Activity() {
    private lateinit var reader: DigitReader

    override fun onCreate(state: Bundle?) {
        super.onCreate(state)
        reader = Model.fromAsset(assets, "digits.tflite").use(::DigitReader)

        val pixels = FloatArray(64)
        val answer = TextView(this).apply { text = "Tick boxes to draw a digit" }
        val grid = GridLayout(this).apply { columnCount = 8 }
        for (index in pixels.indices) {
            val box = CheckBox(this)
            box.setOnCheckedChangeListener { _, isInk ->
                pixels[index] = if (isInk) 1f else 0f
                // This model is tiny. Run a larger one off the main thread.
                val (digit, probability) = reader.read(pixels)
                answer.text = "%d (%.0f%%)".format(digit, 100 * probability)
            }
            grid.addView(box)
        }

        val page = LinearLayout(this).apply { orientation = LinearLayout.VERTICAL }
        page.setGravity(Gravity.CENTER_VERTICAL)
        page.addView(grid)
        page.addView(answer)
        setContentView(page)
    }

    override fun onDestroy() {
        reader.close()
        super.onDestroy()
    }
}
