"""Works a page as a user does."""

import re

#: Counts the pixels of each colour in a band of the canvas.
_COLOURS = """(canvas, [top, height]) => {
    const { data } = canvas.getContext("2d").getImageData(0, top, canvas.width, height);
    const counts = {};
    for (let i = 0; i < data.length; i += 4) {
        const name = "#" + ((data[i] << 16) | (data[i + 1] << 8) | data[i + 2]).toString(16).padStart(6, "0");
        counts[name] = (counts[name] ?? 0) + 1;
    }
    return counts;
}"""

#: Counts the separate marks along the top of the axis, which only a tick with a number reaches.
_TALL_TICKS = """(canvas) => {
    const { data } = canvas.getContext("2d").getImageData(0, 17 * devicePixelRatio, canvas.width, 1);
    const top = canvas.getContext("2d").getImageData(0, 4 * devicePixelRatio, canvas.width, 1).data;
    const isInked = (x) => x >= 0 && data[4 * x + 3] > 0 && top[4 * x + 3] > 0;
    return [...Array(canvas.width).keys()].filter((x) => isInked(x) && !isInked(x - 1)).length;
}"""


def numbers_in(text):
    return [float(number.replace(",", "")) for number in re.findall(r"\d[\d,]*(?:\.\d+)?", text)]


class Viewer:
    def __init__(self, page, root=None):
        self.page = page
        self.root = root or page.locator("body")
        self.canvas = self.root.locator("canvas")
        page.wait_for_selector("[aria-busy]", state="detached")
        self.settle()

    def side(self, number):
        return Viewer(self.page, self.root.locator("article").nth(number))

    def settle(self):
        self.page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")

    def text(self, selector):
        return self.root.locator(selector).inner_text()

    def press(self, name):
        self.root.get_by_role("button", name=name, exact=True).click()
        self.settle()

    def type(self, *keys):
        for key in keys:
            self.canvas.press(key)
        self.settle()

    def range(self):
        """The start and the end of what the timeline shows."""
        return tuple(numbers_in(self.text(".range")))

    def rows(self):
        return self.root.locator(".labels div").all_inner_texts()

    def _band(self, row):
        label = self.root.locator(".labels").get_by_text(row, exact=True).bounding_box()
        return label["y"] - self.canvas.bounding_box()["y"], label["height"] - 3

    def position(self, row, share):
        top, height = self._band(row)
        return {"x": share * self.canvas.bounding_box()["width"], "y": top + height / 2}

    def click(self, row, share):
        """Returns what the page says is there."""
        self.canvas.click(position=self.position(row, share))
        self.settle()
        return self.text(".status")

    def colours(self, row):
        return self.canvas.evaluate(_COLOURS, self._band(row))

    def coverage(self, row, colour):
        """The share of a row that has exactly the colour of a CSS variable."""
        value = self.page.evaluate(f"getComputedStyle(document.body).getPropertyValue('--{colour}')")
        colours = self.colours(row)
        return colours.get(value, 0) / sum(colours.values())

    def overflow(self):
        """By how many pixels the page is wider than the window."""
        self.settle()
        return self.page.evaluate(
            "document.documentElement.scrollWidth - document.documentElement.clientWidth"
        )

    def numbered_ticks(self):
        self.settle()
        return self.canvas.first.evaluate(_TALL_TICKS)

    def source_line(self, text):
        return self.root.locator(".source button", has_text=text)
